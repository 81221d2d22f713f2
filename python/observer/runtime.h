#pragma once

// The observed runtime's C ABI, as it was before the observer took some of its slots.

#include <array>
#include <cstddef>
#include <memory>

struct OrtStatus;
struct OrtValue;

namespace sardonyx::observer {

namespace slot {
#define SARDONYX_SLOT(index, name, ...) inline constexpr std::size_t name = index;
#include "c_api/slots.def"
#undef SARDONYX_SLOT
}  // namespace slot

using Function = void (*)();

inline std::array<Function, slot::AddExternalInitializersFromFilesInMemory + 1> original_functions;

template <class Result = OrtStatus*, class... Args>
#ifdef __clang__
[[clang::no_sanitize("function")]]  // Most of the pointers are opaque here.
#endif
Result call(std::size_t index, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(original_functions[index])(args...);
}

/// Thrown for a value that cannot be recorded, such as one in a device's memory.
struct Unreadable {};

template <class... Args>
void check(std::size_t index, Args... args) {
  if (OrtStatus* status = call(index, args...)) {
    call<void>(slot::ReleaseStatus, status);
    throw Unreadable();
  }
}

/// What a function gives through its last parameter.
template <class Result, class... Args>
Result ask(std::size_t index, Args... args) {
  Result result{};
  check(index, args..., &result);
  return result;
}

template <class T>
std::shared_ptr<T> owned(T* object, std::size_t release) {
  return {object, [release](T* each) { call<void>(release, each); }};
}

}  // namespace sardonyx::observer
