#pragma once

// Elementary functions of a double without branches or calls, so that plain_loops.h can vectorise them.
// They are good to three units in the last place, and give NaN for NaN.

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace sardonyx::kernels::doubles {

/// On the bits, since a compiler may move arithmetic into the arms of `?:`, and then must branch.
inline double choose(bool condition, double yes, double no) {
  const std::uint64_t mask = -static_cast<std::uint64_t>(condition);
  return std::bit_cast<double>((std::bit_cast<std::uint64_t>(yes) & mask) |
                               (std::bit_cast<std::uint64_t>(no) & ~mask));
}

/// To the nearest whole number, and in a tie the even one.
inline double round(double x) {
  constexpr double kWhole = 0x1p52;
  return choose(std::abs(x) < kWhole, std::copysign(std::abs(x) + kWhole - kWhole, x), x);
}
inline double floor(double x) { return std::copysign(round(x) - choose(round(x) > x, 1, 0), x); }
inline double ceil(double x) { return -floor(-x); }

/// A sum with this has no fraction, and holds the other term in its lowest bits.
inline constexpr double kRounder = 0x1.8p52;

/// For a whole `n` from -1022 to 1023.
inline double power_of_two(double n) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(n + (kRounder + 1023)) << 52);
}

/// `e^x = (1 + fraction) 2^exponent`
struct Exponential {
  double exponent;
  double fraction;

  explicit Exponential(double x) : exponent(x * std::numbers::log2e + kRounder - kRounder) {
    // The first part of ln(2) has so few bits that its product with an exponent is exact.
    const double r = x - exponent * 0x1.62e42feep-1 - exponent * 0x1.a39ef35793c76p-33;
    // Taylor's series, in short chains that run side by side.
    const double r2 = r * r;
    const auto four_terms = [&](double factorial, double n) {
      const double c0 = 1 / factorial;
      const double c1 = c0 / (n + 1);
      const double c2 = c1 / (n + 2);
      return c0 + c1 * r + (c2 + c2 / (n + 3) * r) * r2;
    };
    const double r4 = r2 * r2;
    fraction = r + r2 * (four_terms(2, 2) + r4 * (four_terms(720, 6) + r4 * four_terms(3628800, 10)));
  }
};

inline double exp(double x) {
  const Exponential parts(choose(x < -746, -746, choose(x > 710, 710, x)));
  // Two factors reach the largest doubles and the denormal ones.
  const double half = parts.exponent / 2 + kRounder - kRounder;
  return (1 + parts.fraction) * power_of_two(half) * power_of_two(parts.exponent - half);
}

inline double sigmoid(double x) {
  const double small = exp(-std::abs(x));
  return choose(x < 0, small, 1) / (1 + small);
}

inline double tanh(double x) {
  const Exponential parts(choose(std::abs(x) > 20, 40, 2 * std::abs(x)));
  const double scale = power_of_two(parts.exponent);
  const double less_one = parts.fraction * scale + (scale - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

}  // namespace sardonyx::kernels::doubles
