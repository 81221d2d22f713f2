#include "tensor/narrow_floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace sardonyx {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

enum class Specials {
  kIeee,            // The top exponent holds the infinities and NaNs.
  kTopIsNan,        // All ones is NaN.
  kMinusZeroIsNan,  // There is one zero and one NaN.
  kNone,
};

struct Layout {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  unsigned sign() const { return 1U << (exponent_bits + mantissa_bits); }
  unsigned infinity() const { return sign() - (1U << mantissa_bits); }
  unsigned largest_finite() const {
    if (specials == Specials::kIeee) return infinity() - 1;
    return sign() - (specials == Specials::kTopIsNan ? 2 : 1);
  }
};

Layout layout_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat16:
      return {5, 10, 15, Specials::kIeee};
    case ElementType::kBfloat16:
      return {8, 7, 127, Specials::kIeee};
    case ElementType::kFloat8E4M3FN:
      return {4, 3, 7, Specials::kTopIsNan};
    case ElementType::kFloat8E4M3FNUZ:
      return {4, 3, 8, Specials::kMinusZeroIsNan};
    case ElementType::kFloat8E5M2:
      return {5, 2, 15, Specials::kIeee};
    case ElementType::kFloat8E5M2FNUZ:
      return {5, 2, 16, Specials::kMinusZeroIsNan};
    case ElementType::kFloat6E2M3:
      return {2, 3, 1, Specials::kNone};
    case ElementType::kFloat6E3M2:
      return {3, 2, 3, Specials::kNone};
    case ElementType::kFloat4E2M1:
      return {2, 1, 1, Specials::kNone};
    default:
      fail("{} is not a narrow float type", type);
  }
}

unsigned nan_of(const Layout& layout, unsigned sign) {
  switch (layout.specials) {
    case Specials::kIeee:
      return sign | layout.infinity() | (1U << (layout.mantissa_bits - 1));
    case Specials::kTopIsNan:
      return sign | (layout.sign() - 1);
    default:
      return layout.sign();
  }
}

// float8e8m0 is a bare exponent: no sign, no zero, and 255 for NaN.
std::uint16_t encode_exponent(double value, bool saturate) {
  if (std::isnan(value)) return 255;
  int exponent = 0;
  const double fraction = std::frexp(std::abs(value), &exponent);
  int code = exponent + 126 + (fraction >= 0.75 ? 1 : 0);
  if (value == 0) code = -1;
  if (std::isinf(value)) code = 255;
  if (code >= 0 && code < 255) return static_cast<std::uint16_t>(code);
  return static_cast<std::uint16_t>(saturate ? std::clamp(code, 0, 254) : 255);
}

}  // namespace

float decode_narrow_float(ElementType type, std::uint16_t bits) {
  if (type == ElementType::kFloat8E8M0) return bits == 255 ? kNan : std::ldexp(1.0F, bits - 127);
  const Layout layout = layout_of(type);
  const unsigned magnitude = bits & (layout.sign() - 1);
  const float sign = (bits & layout.sign()) != 0 ? -1.0F : 1.0F;
  if (layout.specials == Specials::kMinusZeroIsNan && bits == layout.sign()) return kNan;
  if (magnitude > layout.largest_finite()) {
    const bool infinite = layout.specials == Specials::kIeee && magnitude == layout.infinity();
    return std::copysign(infinite ? std::numeric_limits<float>::infinity() : kNan, sign);
  }
  const int exponent = static_cast<int>(magnitude >> layout.mantissa_bits);
  const unsigned one = 1U << layout.mantissa_bits;
  const unsigned significand = (magnitude & (one - 1)) + (exponent > 0 ? one : 0);
  return sign * std::ldexp(static_cast<float>(significand),
                           std::max(exponent, 1) - layout.bias - layout.mantissa_bits);
}

std::uint16_t encode_narrow_float(ElementType type, double value, bool saturate) {
  if (type == ElementType::kFloat8E8M0) return encode_exponent(value, saturate);
  const Layout layout = layout_of(type);
  const unsigned sign = std::signbit(value) ? layout.sign() : 0;
  if (std::isnan(value)) return static_cast<std::uint16_t>(nan_of(layout, sign));

  unsigned code = 0;
  if (const double magnitude = std::abs(value); magnitude > 1e39) {
    code = layout.sign();
  } else if (magnitude > 0) {
    // A significand that rounds up to the next power of two carries into the exponent by itself.
    const int exponent = std::max(std::ilogb(magnitude), 1 - layout.bias);
    const double significand = std::nearbyint(std::ldexp(magnitude, layout.mantissa_bits - exponent));
    code = (static_cast<unsigned>(exponent + layout.bias - 1) << layout.mantissa_bits) +
           static_cast<unsigned>(significand);
  }
  if (code > layout.largest_finite()) {
    if (saturate || layout.specials == Specials::kNone) {
      code = layout.largest_finite();
    } else {
      code = layout.specials == Specials::kIeee ? layout.infinity() : nan_of(layout, sign);
    }
  }
  if (code == 0 && layout.specials == Specials::kMinusZeroIsNan) return 0;
  return static_cast<std::uint16_t>(sign | code);
}

}  // namespace sardonyx
