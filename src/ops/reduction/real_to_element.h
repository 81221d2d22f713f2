#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

namespace sardonyx {

/// A result worked out in double, as an element. For an integer type it is truncated and limited to the
/// type's range, and NaN becomes 0.
template <class T>
T real_to_element(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::lowest())) return Limits::lowest();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

}  // namespace sardonyx
