#pragma once

#include <algorithm>
#include <cmath>

namespace sardonyx {

/// The number is how many pixels count on each side of a point.
enum class Interpolation { kNearest = 0, kLinear = 1, kCubic = 2 };

/// The weight of a sample at this distance, in Keys' cubic convolution with the coefficient `a`.
inline double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

inline double linear_weight(double distance) { return std::max(0.0, 1 - std::abs(distance)); }

}  // namespace sardonyx
