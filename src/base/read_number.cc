#include "base/read_number.h"

// Not every standard library reads floats.
#include <fast_float/fast_float.h>

namespace sardonyx {
namespace {

template <class Float>
std::optional<std::size_t> read_float(std::string_view text, Float& number) {
  const auto result = fast_float::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec == std::errc::invalid_argument) return std::nullopt;
  return result.ptr - text.data();
}

}  // namespace

std::optional<std::size_t> read_number(std::string_view text, float& number) {
  return read_float(text, number);
}
std::optional<std::size_t> read_number(std::string_view text, double& number) {
  return read_float(text, number);
}

}  // namespace sardonyx
