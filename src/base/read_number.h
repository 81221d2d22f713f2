#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string_view>

namespace sardonyx {

// These read the number that `text` starts with, whatever the locale, and give its length in characters.

/// None if there is no number, or `Integer` cannot hold it.
template <class Integer>
std::optional<std::size_t> read_number(std::string_view text, Integer& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} ? std::optional<std::size_t>(end - text.data()) : std::nullopt;
}

/// One that is too large or too small becomes infinity or zero.
std::optional<std::size_t> read_number(std::string_view text, float& number);
std::optional<std::size_t> read_number(std::string_view text, double& number);

}  // namespace sardonyx
