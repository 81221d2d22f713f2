#pragma once

// Message formatting. Only fmt's small header is included here; format.cc compiles the rest once.

#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#else
#include <fmt/core.h>
#endif

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/export.h"
#include "sardonyx/element_type.h"

namespace sardonyx {

/// `format` prints any type that has a `to_text` overload.
std::string to_text(std::span<const std::int64_t> numbers);
std::string to_text(std::span<const std::string> words);
std::string to_text(ElementType type);

namespace detail {

template <class T>
using Printable = std::conditional_t<
    std::is_arithmetic_v<T>, T,
    std::conditional_t<std::is_convertible_v<const T&, std::string_view>, std::string_view, std::string>>;

template <class T>
Printable<T> printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else {
    return to_text(value);
  }
}

SARDONYX_INTERNAL_API std::string vformat(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string format_printables(fmt::string_view pattern, const Args&... args) {
  return detail::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

template <class... Args>
using Pattern = fmt::format_string<detail::Printable<Args>...>;

struct Formatter {
  template <class... Args>
  std::string operator()(Pattern<Args...> pattern, const Args&... args) const {
#if FMT_VERSION >= 100000
    return detail::format_printables(pattern.get(), detail::printable(args)...);
#else
    return detail::format_printables(pattern, detail::printable(args)...);
#endif
  }
};

/// An object rather than a function, so that a call with a standard type never finds `std::format` too.
inline constexpr Formatter format;

/// `text` as a JSON string, quotes included.
std::string json_quoted(std::string_view text);

/// " Did you mean 'x'?" for the nearest of `candidates`, or nothing if none is near.
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace sardonyx
