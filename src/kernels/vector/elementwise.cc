#include "kernels/vector/elementwise.h"

#include <utility>

#include "kernels/vector/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/elementwise.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// A scalar operand is read from a few copies that the pointer never leaves, so that one loop serves every
/// mix of scalars and arrays.
template <auto kFunction, int kUnroll, size_t... kOperand>
HWY_INLINE void map_operands(const Stretch& stretch, std::index_sequence<kOperand...> /*operands*/) {
  constexpr int64_t kStep = kUnroll * kLanes;
  constexpr size_t kArity = sizeof...(kOperand);
  HWY_ALIGN float copies[kArity][kStep];
  const float* from[kArity];
  int64_t steps[kArity];
  HWY_UNROLL(3)
  for (size_t k = 0; k < kArity; ++k) {
    from[k] = static_cast<const float*>(stretch.in[k].data);
    steps[k] = kStep;
    if (kArity == 1 || !stretch.in[k].is_scalar) continue;
    const Floats value = splat(*from[k]);
    HWY_UNROLL(4)
    for (int i = 0; i < kUnroll; ++i) store(value, copies[k] + i * kLanes);
    from[k] = copies[k];
    steps[k] = 0;
  }
  auto* to = static_cast<float*>(stretch.out);
  int64_t left = stretch.count;
  for (; left >= kStep; left -= kStep, to += kStep) {
    Floats results[kUnroll];
    HWY_UNROLL(4)
    for (int i = 0; i < kUnroll; ++i) results[i] = kFunction(load(from[kOperand] + i * kLanes)...);
    HWY_UNROLL(4)
    for (int i = 0; i < kUnroll; ++i) store(results[i], to + i * kLanes);
    ((from[kOperand] += steps[kOperand]), ...);
  }
  for (int64_t i = 0; i < left; i += kLanes) {
    const int64_t count = std::min(kLanes, left - i);
    store_first(kFunction(load_first(from[kOperand] + i, count)...), to + i, count);
  }
}

/// For functions of a few instructions.
template <auto kFunction, size_t kArity = 1>
void map_cheap(const Stretch& stretch) {
  map_operands<kFunction, 4>(stretch, std::make_index_sequence<kArity>());
}

template <auto kFunction, size_t kArity = 1>
void map_costly(const Stretch& stretch) {
  map_operands<kFunction, kLanes == 1 ? 1 : 2>(stretch, std::make_index_sequence<kArity>());
}

HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats negated(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats reciprocal(Floats x) { return hn::Div(splat(1), x); }
HWY_INLINE Floats softsign(Floats x) { return hn::Div(x, hn::Add(splat(1), hn::Abs(x))); }
HWY_INLINE Floats root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats square(Floats x) { return hn::Mul(x, x); }
HWY_INLINE Floats cube(Floats x) { return hn::Mul(square(x), x); }

// Highway's portable rounding differs from IEEE's in ties and signed zeros.
HWY_INLINE Floats rounded(Floats x) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  const Floats whole = splat(0x1p23F);
  const Floats magnitude = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(magnitude, whole), hn::CopySign(hn::Sub(hn::Add(magnitude, whole), whole), x),
                        x);
#else
  return hn::Round(x);
#endif
}
HWY_INLINE Floats rounded_down(Floats x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE Floats rounded_up(Floats x) { return hn::CopySign(hn::Floor(hn::Neg(x)), x); }

HWY_INLINE Floats softplus(Floats x) {
  const Floats small = exp_nonpositive(hn::Neg(hn::Abs(x)));
  const Floats sum = hn::Add(small, splat(1));
  // What the sum lost to rounding, times the slope of the logarithm.
  const Floats correction = hn::Div(hn::Sub(small, hn::Sub(sum, splat(1))), sum);
  return hn::Add(at_least(x, splat(0)), hn::Add(log(sum), correction));
}

/// For |x| <= 0.35.
HWY_INLINE Floats small_exp_less_one(Floats x) {
  return hn::Mul(x, polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720));
}

HWY_INLINE Floats elu(Floats x, Floats alpha, Floats beta) {
  const Floats below =
      hn::IfThenElse(hn::Gt(x, splat(-0.35F)), small_exp_less_one(x), hn::Sub(exp_nonpositive(x), splat(1)));
  return hn::Mul(beta, hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(alpha, below), x));
}

void elu_loop(const Stretch& stretch) {
  const Coefficients& c = stretch.coefficients;
  map_costly<elu, 3>({{stretch.in[0], {&c.alpha, true}, {&c.beta, true}}, stretch.out, stretch.count});
}

HWY_INLINE Floats celu(Floats x, Floats alpha) {
  const Floats ratio = hn::Div(x, alpha);
  // A negative alpha makes the ratio positive.
  const Floats less_one = hn::IfThenElse(hn::Lt(hn::Abs(ratio), splat(0.35F)), small_exp_less_one(ratio),
                                         hn::Sub(exp(ratio), splat(1)));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(alpha, less_one), x);
}

void celu_loop(const Stretch& stretch) {
  map_costly<celu, 2>({{stretch.in[0], {&stretch.coefficients.alpha, true}}, stretch.out, stretch.count});
}

/// Replaces the lanes of `result` where `x` exceeds `limit` with the C library's answer.
template <bool kCosine>
HWY_NOINLINE Floats with_exact_sines(Floats result, Floats x, float limit) {
  HWY_ALIGN float results[kLanes];
  HWY_ALIGN float angles[kLanes];
  store(result, results);
  store(x, angles);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (std::abs(angles[i]) > limit) results[i] = kCosine ? std::cos(angles[i]) : std::sin(angles[i]);
  }
  return load(results);
}

template <bool kCosine>
HWY_INLINE Floats sine(Floats x) {
  // |x| = n pi + r, where n is whole for the sine, and a half less than that for the cosine.
  constexpr float kWhole = 12582912.0F;
  const Floats angle = hn::Abs(x);
  const Floats turns = kCosine ? hn::Add(hn::MulAdd(angle, splat(0.318309886F), splat(0.5F)), splat(kWhole))
                               : hn::MulAdd(angle, splat(0.318309886F), splat(kWhole));
  Floats n = hn::Sub(turns, splat(kWhole));
  if constexpr (kCosine) n = hn::Sub(n, splat(0.5F));
  // Pi in three parts. The products are exact only when they are fused.
  constexpr float kLimit = HWY_NATIVE_FMA ? 2e5F : 0;
  Floats r = hn::NegMulAdd(n, splat(3.14159274F), angle);
  r = hn::NegMulAdd(n, splat(-8.74227766e-8F), r);
  r = hn::NegMulAdd(n, splat(-3.43024902e-15F), r);
  // For |r| <= 1.63.
  const Floats higher =
      polynomial(square(r), -0.166666567F, 0.00833299849F, -0.000198045018F, 2.59430067e-06F);
  const Floats odd = hn::BitCast(kF32, hn::ShiftLeft<31>(hn::BitCast(math::kBits, turns)));
  Floats result = hn::Xor(clamp(hn::MulAdd(higher, cube(r), r), splat(-1), splat(1)), odd);
  if constexpr (kCosine) {
    result = hn::IfThenElse(hn::Lt(angle, splat(0x1p-12F)), splat(1), result);
  } else {
    result = hn::Xor(result, hn::Xor(x, angle));
  }
  if (HWY_LIKELY(hn::AllFalse(kF32, hn::Gt(angle, splat(kLimit))))) return result;
  return with_exact_sines<kCosine>(result, x, kLimit);
}

/// The angle of a right triangle, whose legs must not be negative.
HWY_INLINE Floats angle_of(Floats opposite, Floats adjacent) {
  const auto steep = hn::Gt(opposite, adjacent);
  const Floats r =
      hn::Div(hn::IfThenElse(steep, adjacent, opposite), hn::IfThenElse(steep, opposite, adjacent));
  // For r <= 1.
  const Floats higher = polynomial(square(r), -0.333331525F, 0.199937731F, -0.142110556F, 0.106660046F,
                                   -0.0755221397F, 0.043211855F, -0.0163679235F, 0.00292069092F);
  const Floats angle = hn::MulAdd(higher, cube(r), r);
  return hn::IfThenElse(steep, hn::Sub(splat(1.57079633F), angle), angle);
}

/// `sqrt(1 - x^2)`, which does not cancel near 1.
HWY_INLINE Floats other_leg(Floats x) {
  return hn::Sqrt(hn::Mul(hn::Sub(splat(1), x), hn::Add(splat(1), x)));
}

HWY_INLINE Floats arctangent(Floats x) { return hn::CopySign(angle_of(hn::Abs(x), splat(1)), x); }
HWY_INLINE Floats arcsine(Floats x) { return hn::CopySign(angle_of(hn::Abs(x), other_leg(x)), x); }
HWY_INLINE Floats arccosine(Floats x) {
  const Floats angle = angle_of(other_leg(x), hn::Abs(x));
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(3.14159265F), angle), angle);
}

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats larger(Floats a, Floats b) { return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b); }
HWY_INLINE Floats smaller(Floats a, Floats b) { return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b); }
HWY_INLINE Floats prelu(Floats x, Floats slope) {
  return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, slope), x);
}
HWY_INLINE Floats multiply_then_add(Floats a, Floats b, Floats c) { return hn::Add(hn::Mul(a, b), c); }

/// Unlike the root, the power is positive for -0 and for minus infinity.
HWY_INLINE Floats half_power(Floats x) {
  return hn::Abs(hn::IfThenElse(hn::Eq(x, splat(-kInfinity)), x, hn::Sqrt(x)));
}
HWY_INLINE Floats minus_half_power(Floats x) { return reciprocal(half_power(x)); }
HWY_INLINE Floats fourth_power(Floats x) { return square(square(x)); }

void power_loop(const Stretch& stretch) {
  const auto& [bases, exponents, unused] = stretch.in;
  // Read before the output, which may lie over a scalar, is written.
  const float base = *static_cast<const float*>(bases.data);
  const float exponent = *static_cast<const float*>(exponents.data);
  if (exponents.is_scalar && (!bases.is_scalar || stretch.count == 1)) {
    if (exponent == 2) return map_cheap<square>(stretch);
    if (exponent == 3) return map_cheap<cube>(stretch);
    if (exponent == 4) return map_costly<fourth_power>(stretch);
    if (exponent == -1) return map_costly<reciprocal>(stretch);
    if (exponent == 0.5F) return map_costly<half_power>(stretch);
    if (exponent == -0.5F) return map_costly<minus_half_power>(stretch);
  }
  for (int64_t i = 0; i < stretch.count; ++i) {
    static_cast<float*>(stretch.out)[i] =
        std::pow(bases.is_scalar ? base : static_cast<const float*>(bases.data)[i],
                 exponents.is_scalar ? exponent : static_cast<const float*>(exponents.data)[i]);
  }
}

template <Activation::Kind kKind>
void activation_loop(const Stretch& stretch) {
  activate({kKind, stretch.coefficients.alpha, stretch.coefficients.beta},
           static_cast<const float*>(stretch.in[0].data), static_cast<float*>(stretch.out), stretch.count);
}

}  // namespace

template <FloatFunction kFunction>
ElementLoop float_loop() {
  using enum FloatFunction;
  using Kind = Activation::Kind;
  // clang-format off
  switch (kFunction) {
    case kAbs: return map_cheap<absolute>;
    case kAcos: return map_costly<arccosine>;
    case kAsin: return map_costly<arcsine>;
    case kAtan: return map_costly<arctangent>;
    case kCeil: return map_costly<rounded_up>;
    case kCelu: return celu_loop;
    case kClip: return activation_loop<Kind::kClip>;
    case kCos: return map_costly<sine<true>>;
    case kElu: return elu_loop;
    case kErf: return map_costly<erf>;
    case kExp: return map_costly<exp>;
    case kFloor: return map_costly<rounded_down>;
    case kGelu: return activation_loop<Kind::kGelu>;
    case kGeluTanh: return activation_loop<Kind::kGeluTanh>;
    case kHardSigmoid: return activation_loop<Kind::kHardSigmoid>;
    case kHardSwish: return activation_loop<Kind::kHardSwish>;
    case kLeakyRelu: return activation_loop<Kind::kLeakyRelu>;
    case kLog: return map_costly<log>;
    case kMish: return activation_loop<Kind::kMish>;
    case kNeg: return map_cheap<negated>;
    case kReciprocal: return map_costly<reciprocal>;
    case kRound: return map_costly<rounded>;
    case kSigmoid: return activation_loop<Kind::kSigmoid>;
    case kSin: return map_costly<sine<false>>;
    case kSoftplus: return map_costly<softplus>;
    case kSoftsign: return map_costly<softsign>;
    case kSqrt: return map_costly<root>;
    case kSwish: return activation_loop<Kind::kSwish>;
    case kTanh: return activation_loop<Kind::kTanh>;
    case kAdd: return map_cheap<add, 2>;
    case kDiv: return map_costly<divide, 2>;
    case kMax: return map_cheap<larger, 2>;
    case kMin: return map_cheap<smaller, 2>;
    case kMul: return map_cheap<multiply, 2>;
    case kPow: return power_loop;
    case kPRelu: return map_cheap<prelu, 2>;
    case kSub: return map_cheap<subtract, 2>;
    case kMulThenAdd: return map_cheap<multiply_then_add, 3>;
  }
  // clang-format on
  return nullptr;
}

void select_words(const Stretch& stretch) {
  const auto* flags = static_cast<const uint8_t*>(stretch.in[0].data);
  const auto* yes = static_cast<const float*>(stretch.in[1].data);
  const auto* no = static_cast<const float*>(stretch.in[2].data);
  auto* to = static_cast<float*>(stretch.out);
  const int64_t count = stretch.count;
  const hn::RebindToSigned<FloatTag> words;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto unset = hn::Eq(hn::PromoteTo(words, hn::LoadU(bytes, flags + i)), hn::Zero(words));
    store(hn::IfThenElse(hn::RebindMask(kF32, unset), load(no + i), load(yes + i)), to + i);
  }
  for (; i < count; ++i) std::memmove(to + i, (flags[i] != 0 ? yes : no) + i, sizeof(float));
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

template <FloatFunction kFunction>
ElementLoop float_loop() {
  return SARDONYX_DISPATCH(float_loop<kFunction>)();
}

template ElementLoop float_loop<FloatFunction::kAbs>();
template ElementLoop float_loop<FloatFunction::kAcos>();
template ElementLoop float_loop<FloatFunction::kAsin>();
template ElementLoop float_loop<FloatFunction::kAtan>();
template ElementLoop float_loop<FloatFunction::kCeil>();
template ElementLoop float_loop<FloatFunction::kCelu>();
template ElementLoop float_loop<FloatFunction::kClip>();
template ElementLoop float_loop<FloatFunction::kCos>();
template ElementLoop float_loop<FloatFunction::kElu>();
template ElementLoop float_loop<FloatFunction::kErf>();
template ElementLoop float_loop<FloatFunction::kExp>();
template ElementLoop float_loop<FloatFunction::kFloor>();
template ElementLoop float_loop<FloatFunction::kGelu>();
template ElementLoop float_loop<FloatFunction::kGeluTanh>();
template ElementLoop float_loop<FloatFunction::kHardSigmoid>();
template ElementLoop float_loop<FloatFunction::kHardSwish>();
template ElementLoop float_loop<FloatFunction::kLeakyRelu>();
template ElementLoop float_loop<FloatFunction::kLog>();
template ElementLoop float_loop<FloatFunction::kMish>();
template ElementLoop float_loop<FloatFunction::kNeg>();
template ElementLoop float_loop<FloatFunction::kReciprocal>();
template ElementLoop float_loop<FloatFunction::kRound>();
template ElementLoop float_loop<FloatFunction::kSigmoid>();
template ElementLoop float_loop<FloatFunction::kSin>();
template ElementLoop float_loop<FloatFunction::kSoftplus>();
template ElementLoop float_loop<FloatFunction::kSoftsign>();
template ElementLoop float_loop<FloatFunction::kSqrt>();
template ElementLoop float_loop<FloatFunction::kSwish>();
template ElementLoop float_loop<FloatFunction::kTanh>();
template ElementLoop float_loop<FloatFunction::kAdd>();
template ElementLoop float_loop<FloatFunction::kDiv>();
template ElementLoop float_loop<FloatFunction::kMax>();
template ElementLoop float_loop<FloatFunction::kMin>();
template ElementLoop float_loop<FloatFunction::kMul>();
template ElementLoop float_loop<FloatFunction::kPow>();
template ElementLoop float_loop<FloatFunction::kPRelu>();
template ElementLoop float_loop<FloatFunction::kSub>();
template ElementLoop float_loop<FloatFunction::kMulThenAdd>();

void select_words(const Stretch& stretch) { SARDONYX_DISPATCH(select_words)(stretch); }

}  // namespace sardonyx::kernels
#endif
