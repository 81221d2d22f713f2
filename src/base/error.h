#pragma once

#include <cstdint>

#include "base/format.h"
#include "sardonyx/error.h"

namespace sardonyx {

[[noreturn]] void throw_error(ErrorCode code, const std::string& message);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, Pattern<Args...> pattern,
                                                 const Args&... args) {
  throw_error(code, format(pattern, args...));
}

/// Rejects an argument. Whoever runs an operator adds the node's name and input shapes to the message.
template <class... Args>
[[noreturn]] void fail(Pattern<Args...> pattern, const Args&... args) {
  fail(ErrorCode::kInvalidArgument, pattern, args...);
}

template <class... Args>
void require(bool condition, Pattern<Args...> pattern, const Args&... args) {
  if (!condition) [[unlikely]] {
    fail(ErrorCode::kInvalidArgument, pattern, args...);
  }
}

}  // namespace sardonyx
