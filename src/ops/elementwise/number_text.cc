#include "ops/elementwise/number_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/read_number.h"
#include "ops/elementwise/function.h"

namespace sardonyx::elementwise {
namespace {

/// Reads the whole text, apart from spaces around it, whatever the locale.
template <class T>
bool parse(std::string_view text, T& value) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return read_number(text, value) == text.size();
}

}  // namespace

template <class T>
std::string number_text(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
    return format("{}", value);
  } else {
    char digits[24];
    return {digits, std::to_chars(digits, std::end(digits), value).ptr};
  }
}

template <class T>
T parse_number(std::string_view text) {
  if (T exact = 0; parse(text, exact)) return exact;
  // An integer may be written with a fraction, or be too large for its type.
  if constexpr (std::is_integral_v<T>) {
    if (double wide = 0; parse(text, wide)) return truncated<T>(wide);
  }
  fail("the text '{}' cannot be read as a number", text.substr(0, 64));
}

template std::string number_text(float);
template std::string number_text(double);
template std::string number_text(int64_t);
template std::string number_text(uint64_t);
template float parse_number(std::string_view);
template double parse_number(std::string_view);
template int64_t parse_number(std::string_view);
template uint64_t parse_number(std::string_view);

}  // namespace sardonyx::elementwise
