#include "kernels/vector/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/activation.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

template <Kind kKind>
HWY_INLINE Floats activated(Floats x, [[maybe_unused]] Floats alpha, [[maybe_unused]] Floats beta) {
  if constexpr (kKind == Kind::kClip) {
    return clamp(x, alpha, beta);
  } else if constexpr (kKind == Kind::kLeakyRelu) {
    return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, alpha), x);
  } else if constexpr (kKind == Kind::kHardSigmoid) {
    return clamp(hn::MulAdd(x, alpha, beta), splat(0), splat(1));
  } else if constexpr (kKind == Kind::kHardSwish) {
    return hn::Mul(x, activated<Kind::kHardSigmoid>(x, alpha, beta));
  } else if constexpr (kKind == Kind::kSigmoid) {
    return sigmoid(x);
  } else if constexpr (kKind == Kind::kTanh) {
    return tanh(x);
  } else if constexpr (kKind == Kind::kSwish) {
    return hn::Div(x, math::one_plus_exp(hn::Mul(x, hn::Neg(alpha))));
  } else if constexpr (kKind == Kind::kGelu) {
    return gelu(x);
  } else if constexpr (kKind == Kind::kGeluTanh) {
    return gelu_tanh(x);
  } else {
    // tanh(log(1 + e)) = n / (n + 2), where n = e (e + 2).
    Floats rounded;
    const Floats fraction = math::exp_fraction(clamp(x, splat(-88), splat(20)), rounded);
    const Floats e = hn::Mul(fraction, math::power_of_two(rounded));
    const Floats n = hn::Mul(e, hn::Add(e, splat(2)));
    return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
  }
}

template <Kind kKind>
void activate_as(const Activation& activation, const float* in, float* out, int64_t rows, int64_t columns,
                 int64_t stride) {
  const Floats alpha = splat(activation.alpha);
  const Floats beta = splat(activation.beta);
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = in + row * stride;
    float* to = out + row * stride;
    int64_t i = 0;
    for (; kLanes > 1 && i + 2 * kLanes <= columns; i += 2 * kLanes) {
      const Floats first = activated<kKind>(load(from + i), alpha, beta);
      const Floats second = activated<kKind>(load(from + i + kLanes), alpha, beta);
      store(first, to + i);
      store(second, to + i + kLanes);
    }
    for (; i < columns; i += kLanes) {
      const int64_t count = std::min(kLanes, columns - i);
      store_first(activated<kKind>(load_first(from + i, count), alpha, beta), to + i, count);
    }
  }
}

void copy_row(const Activation& /*activation*/, const float* in, float* out, int64_t /*rows*/,
              int64_t columns, int64_t /*stride*/) {
  if (in != out) std::copy_n(in, columns, out);
}

}  // namespace

/// Several rows only in place.
void activate_rows(const Activation& activation, const float* in, float* out, int64_t rows, int64_t columns,
                   int64_t stride) {
  static constexpr std::array kLoops = {
      &copy_row,
      &activate_as<Kind::kClip>,
      &activate_as<Kind::kLeakyRelu>,
      &activate_as<Kind::kHardSigmoid>,
      &activate_as<Kind::kHardSwish>,
      &activate_as<Kind::kSigmoid>,
      &activate_as<Kind::kTanh>,
      &activate_as<Kind::kSwish>,
      &activate_as<Kind::kGelu>,
      &activate_as<Kind::kGeluTanh>,
      &activate_as<Kind::kMish>,
  };
  kLoops[static_cast<size_t>(activation.kind)](activation, in, out, rows, columns, stride);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void activate(const Activation& activation, const float* in, float* out, int64_t count) {
  SARDONYX_DISPATCH(activate_rows)(activation, in, out, 1, count, 0);
}

void activate_block(const Activation& activation, float* data, int64_t rows, int64_t columns,
                    int64_t stride) {
  if (stride == columns) return activate(activation, data, data, rows * columns);
  SARDONYX_DISPATCH(activate_rows)(activation, data, data, rows, columns, stride);
}

}  // namespace sardonyx::kernels
#endif
