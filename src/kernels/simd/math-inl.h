// Elementary functions on vectors of floats, good to about 1e-6 of the result, and NaN for NaN.
// The coefficients are minimax fits over the ranges that the comments name.

#if defined(SARDONYX_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_MATH_INL_H_
#undef SARDONYX_KERNELS_MATH_INL_H_
#else
#define SARDONYX_KERNELS_MATH_INL_H_
#endif

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// `c0 + c1 x + c2 x^2 + ...`
template <class... Higher>
HWY_INLINE Floats polynomial([[maybe_unused]] Floats x, float c0, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(c0));
  }
}

// The two halves of `clamp`: they keep a NaN in `x`.

HWY_INLINE Floats at_least(Floats x, Floats low) {
#if SARDONYX_EXTREMES_KEEP_SECOND
  return hn::Max(low, x);
#else
  return hn::IfThenElse(hn::Lt(x, low), low, x);
#endif
}

HWY_INLINE Floats at_most(Floats x, Floats high) {
#if SARDONYX_EXTREMES_KEEP_SECOND
  return hn::Min(high, x);
#else
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

namespace math {

inline constexpr hn::RebindToUnsigned<FloatTag> kBits;

// Adding this rounds to an integer, and leaves that, biased like an exponent, in the lowest bits.
inline constexpr float kRounder = 12582912.0F + 127;
// The first part has so few bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;
inline constexpr float kLn2 = 0.693147181F;

/// The coefficients of `e^r`, for |r| <= ln(2) / 2.
inline constexpr float kExp[] = {1.0F,         0.999999702F,  0.499991477F,
                                 0.166676372F, 0.0418980978F, 0.00829028338F};

/// Splits `x` into the result and `n ln(2)`. Sets `rounded` to `n + kRounder`.
HWY_INLINE Floats exp_remainder(Floats x, Floats& rounded) {
  rounded = hn::MulAdd(x, splat(1.44269504F), splat(kRounder));
  const Floats n = hn::Sub(rounded, splat(kRounder));
#if HWY_NATIVE_FMA
  return hn::NegMulAdd(n, splat(kLn2), x);
#else
  return hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
#endif
}

/// Splits `e^x` into the result, which is near 1, and `2^n`.
HWY_INLINE Floats exp_fraction(Floats x, Floats& rounded) {
  return polynomial(exp_remainder(x, rounded), kExp[0], kExp[1], kExp[2], kExp[3], kExp[4], kExp[5]);
}

/// `2^n`, given `n + kRounder`. It is 0 for n = -127 and infinite for n = 128.
HWY_INLINE Floats power_of_two(Floats rounded) {
  return hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kBits, rounded)));
}

HWY_INLINE Floats one_plus_exp(Floats x) {
  Floats rounded;
  const Floats fraction = exp_fraction(clamp(x, splat(-30), splat(89)), rounded);
  return hn::MulAdd(fraction, power_of_two(rounded), splat(1));
}

}  // namespace math

/// For `x <= 0`. Exactly 0 from -88 down.
HWY_INLINE Floats exp_nonpositive(Floats x) {
  Floats rounded;
  const Floats fraction = math::exp_fraction(at_least(x, splat(-88)), rounded);
  return hn::Mul(fraction, math::power_of_two(rounded));
}

/// The same for several vectors. Each is one long chain of dependent instructions, so they advance in turn.
template <size_t kCount>
HWY_INLINE void exp_nonpositive(Floats (&x)[kCount]) {
  Floats rounded[kCount];
  Floats fractions[kCount];
  HWY_UNROLL(8)
  for (Floats& each : x) each = at_least(each, splat(-88));
  HWY_UNROLL(8)
  for (size_t i = 0; i < kCount; ++i) {
    x[i] = math::exp_remainder(x[i], rounded[i]);
    fractions[i] = splat(math::kExp[5]);
  }
  HWY_UNROLL(5)
  for (int power = 4; power >= 0; --power) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < kCount; ++i) {
      fractions[i] = hn::MulAdd(fractions[i], x[i], splat(math::kExp[power]));
    }
  }
  HWY_UNROLL(8)
  for (size_t i = 0; i < kCount; ++i) x[i] = hn::Mul(fractions[i], math::power_of_two(rounded[i]));
}

HWY_INLINE Floats exp(Floats x) {
  Floats rounded;
  // Zeroing what underflows spares the slow arithmetic on denormals that masks of -inf would cause.
  const auto underflows = hn::Lt(x, splat(-104));
  const Floats fraction = math::exp_fraction(hn::IfThenZeroElse(underflows, at_most(x, splat(89))), rounded);
  // Two factors reach the largest floats and the denormal ones.
  const Floats first = clamp(rounded, splat(math::kRounder - 64), splat(math::kRounder + 64));
  const Floats second = hn::Add(hn::Sub(rounded, first), splat(math::kRounder));
  return hn::IfThenZeroElse(
      underflows, hn::Mul(hn::Mul(fraction, math::power_of_two(first)), math::power_of_two(second)));
}

HWY_INLINE Floats log(Floats x) {
  using math::kBits;
  constexpr uint32_t kOne = 0x3F800000;
  constexpr uint32_t kRootOfHalf = 0x3F3504F3;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto denormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Floats normal = hn::IfThenElse(denormal, hn::Mul(x, splat(0x1p23F)), x);

  // x = (1 + m) 2^n, with 1 + m between the roots of 1/2 and of 2.
  const auto bits = hn::Add(hn::BitCast(kBits, normal), hn::Set(kBits, kOne - kRootOfHalf));
  const auto mantissa = hn::Add(hn::And(bits, hn::Set(kBits, 0x7FFFFF)), hn::Set(kBits, kRootOfHalf));
  const Floats m = hn::Sub(hn::BitCast(kF32, mantissa), splat(1));
  const auto exponent = hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::ShiftRight<23>(bits));
  const Floats n = hn::Sub(hn::ConvertTo(kF32, exponent), hn::IfThenElse(denormal, splat(150), splat(127)));

  const Floats higher = polynomial(m, -0.500003219F, 0.333347142F, -0.249712288F, 0.199068829F, -0.172432274F,
                                   0.161804974F, -0.100823656F);
  const Floats result = hn::MulAdd(n, splat(math::kLn2), hn::MulAdd(higher, hn::Mul(m, m), m));
  const Floats of_nonpositive =
      hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), splat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(hn::Gt(x, splat(0)), hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x),
                        of_nonpositive);
}

/// `factor * sigmoid(x)`, at the cost of the sigmoid.
HWY_INLINE Floats times_sigmoid(Floats factor, Floats x) {
  return hn::Div(factor, math::one_plus_exp(hn::Neg(x)));
}

HWY_INLINE Floats sigmoid(Floats x) { return times_sigmoid(splat(1), x); }

// The next two fractions rise above 1 beyond their ranges, so that the last clamp makes the limit exact.

HWY_INLINE Floats tanh(Floats x) {
  x = clamp(x, splat(-12), splat(12));
  const Floats square = hn::Mul(x, x);
  // For |x| <= 9.
  const Floats p = polynomial(square, 1.0F, 0.133839801F, 0.00349899661F, 2.06612713e-05F, 1.3419835e-08F);
  const Floats q = polynomial(square, 1.0F, 0.46717301F, 0.0258902088F, 0.000329103932F, 7.80473442e-07F);
  return clamp(hn::Div(hn::Mul(x, p), q), splat(-1), splat(1));
}

HWY_INLINE Floats erf(Floats x) {
  x = clamp(x, splat(-5), splat(5));
  const Floats square = hn::Mul(x, x);
  // For |x| <= 4.
  const Floats p = polynomial(square, 1.12837917F, 0.19293505F, 0.0530194454F, 0.00385640608F, 0.00028382396F,
                              1.98988278e-06F);
  const Floats q =
      polynomial(square, 1.0F, 0.504317045F, 0.115096144F, 0.015153911F, 0.00117875671F, 3.74130723e-05F);
  return clamp(hn::Div(hn::Mul(x, p), q), splat(-1), splat(1));
}

/// For negative `x` the error is a millionth of `x`, as it is in `x (1 + erf) / 2`, and not of the result.
HWY_INLINE Floats gelu(Floats x) {
  // gelu(x) = max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2, and erfc is 1 / p^16 for a polynomial p (the form of
  // Abramowitz and Stegun 7.1.28). The power overflows where the term should vanish.
  const Floats magnitude = hn::Min(hn::Abs(x), splat(32));
  Floats power = polynomial(magnitude, 1.0F, 0.0498682745F, 0.0211322121F, 0.00330405752F, 3.17712784e-06F,
                            7.1063434e-05F, -1.27517342e-06F, 7.51915422e-07F);
  HWY_UNROLL(4)
  for (int i = 0; i < 4; ++i) power = hn::Mul(power, power);
  return hn::NegMulAdd(splat(0.5F), hn::Div(magnitude, power), at_least(x, splat(0)));
}

HWY_INLINE Floats gelu_tanh(Floats x) {
  // (1 + tanh(u)) / 2 = 1 / (1 + exp(-2 u))
  constexpr float kScale = -2 * 0.797884561F;
  return hn::Div(x, math::one_plus_exp(hn::Mul(x, polynomial(hn::Mul(x, x), kScale, kScale * 0.044715F))));
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
