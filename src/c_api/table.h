#pragma once

// Turns C++ functions into the slots of a C function table. A function is written in C++'s terms, and its C
// signature follows from that:
//
//     table.set<slot::GetDimensionsCount>([](const OrtTensorTypeAndShapeInfo& info) { return
//     info.sizes.size(); }); OrtStatus* GetDimensionsCount(const OrtTensorTypeAndShapeInfo* info, size_t*
//     out);
//
// A reference or a string_view is a pointer that must not be null, and a path is one to ORTCHAR_T. In a slot
// that returns a status, the result goes to a last parameter, and an exception becomes the status. Any other
// slot logs the exception and returns zero.

#include <cstddef>
#include <filesystem>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

struct OrtStatus;

namespace sardonyx::c_api {

enum class Returns { kStatus, kNothing, kValue };

struct Slot {
  std::size_t index;
  const char* name;
  Returns returns;
};

namespace detail {

[[noreturn]] void fail_null_argument(const Slot& slot, std::size_t position);
/// Both are called in a handler.
OrtStatus* status_of_exception() noexcept;
void log_exception(const Slot& slot) noexcept;
/// A status for a slot that returns one; otherwise null, which reads as zero whatever the type.
void* answer_not_implemented(const Slot& slot) noexcept;

template <class T>
struct Parameter {
  using InC = T;
  static T from(T value, const Slot& /*slot*/, std::size_t /*position*/) { return value; }
};
template <class T>
struct Parameter<T&> {
  using InC = T*;
  static T& from(T* pointer, const Slot& slot, std::size_t position) {
    if (pointer == nullptr) fail_null_argument(slot, position);
    return *pointer;
  }
};
template <>
struct Parameter<std::string_view> {
  using InC = const char*;
  static std::string_view from(const char* text, const Slot& slot, std::size_t position) {
    return &Parameter<const char&>::from(text, slot, position);
  }
};
template <>
struct Parameter<const std::filesystem::path&> {
  using InC = const std::filesystem::path::value_type*;
  static std::filesystem::path from(InC text, const Slot& slot, std::size_t position) {
    return &Parameter<const std::filesystem::path::value_type&>::from(text, slot, position);
  }
};

/// A function as a type, which is what a lambda is.
template <auto kFunction>
struct Constant {
  constexpr operator decltype(kFunction)() const { return kFunction; }
};

template <const Slot& kSlot, class Callable, class Result, class... Args, std::size_t... kPositions>
constexpr auto c_function(std::index_sequence<kPositions...> /*positions*/) {
  if constexpr (kSlot.returns != Returns::kStatus) {
    return +[](typename Parameter<Args>::InC... args) -> Result {
      try {
        return Callable()(Parameter<Args>::from(args, kSlot, kPositions)...);
      } catch (...) {
        log_exception(kSlot);
        return Result();
      }
    };
  } else if constexpr (std::is_void_v<Result>) {
    return +[](typename Parameter<Args>::InC... args) -> OrtStatus* {
      try {
        Callable()(Parameter<Args>::from(args, kSlot, kPositions)...);
        return nullptr;
      } catch (...) {
        return status_of_exception();
      }
    };
  } else {
    return +[](typename Parameter<Args>::InC... args, Result* out) -> OrtStatus* {
      try {
        Result& result = Parameter<Result&>::from(out, kSlot, sizeof...(Args));
        if constexpr (std::is_pointer_v<Result>) result = nullptr;  // Callers release it after a failure too.
        result = Callable()(Parameter<Args>::from(args, kSlot, kPositions)...);
        return nullptr;
      } catch (...) {
        return status_of_exception();
      }
    };
  }
}

template <const Slot& kSlot, class Callable, class Result, class... Args>
constexpr auto c_function(Result (* /*deduced*/)(Args...)) {
  return c_function<kSlot, Callable, Result, Args...>(std::index_sequence_for<Args...>());
}

}  // namespace detail

/// The C function for a C++ one.
template <const Slot& kSlot, auto kFunction>
constexpr auto c_function() {
  return detail::c_function<kSlot, detail::Constant<kFunction>>(kFunction);
}

/// What a slot holds until it is set. It ignores its arguments, which the caller clears away in every ABI
/// that we build for. UBSan is told that the mismatch of signatures is meant.
template <const Slot& kSlot>
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
void* not_implemented() noexcept {
  return detail::answer_not_implemented(kSlot);
}

class Table {
 public:
  using Function = void (*)();
  using Refusal = void* (*)() noexcept;

  /// Takes `not_implemented<slot>` for each slot, in order.
  explicit Table(const std::vector<Refusal>& refusals);

  template <const Slot& kSlot, auto kFunction>
  void set() {
    set(kSlot, c_function<kSlot, kFunction>());
  }
  /// For a lambda that captures nothing.
  template <const Slot& kSlot, class Lambda>
  void set(Lambda /*lambda*/) {
    set(kSlot, detail::c_function<kSlot, Lambda>(decltype(+Lambda())()));
  }

  /// What C sees as a struct of function pointers.
  const Function* functions() const { return functions_.data(); }
  std::size_t size() const { return functions_.size(); }
  /// The slot's C function type, for tests to compare with the official header's. Null if it was not set.
  const std::type_info* signature(std::size_t index) const { return signatures_.at(index); }

 private:
  template <class Signature>
  void set(const Slot& slot, Signature* function) {
#ifdef SARDONYX_WITHOUT_SIGNATURES
    set(slot, reinterpret_cast<Function>(function), typeid(void));
#else
    set(slot, reinterpret_cast<Function>(function), typeid(Signature));
#endif
  }
  void set(const Slot& slot, Function function, const std::type_info& signature);

  std::vector<Function> functions_;
  std::vector<const std::type_info*> signatures_;
};

/// The function for a slot that releases an object.
template <class T>
void release(T* object) {
  delete object;
}

}  // namespace sardonyx::c_api
