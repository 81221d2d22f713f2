#include "kernels/vector/recurrent.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/recurrent.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"
#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

template <class Span>
HWY_INLINE Floats gate(Span span, const float* input, const float* recurrent, int64_t offset) {
  return hn::Add(span.load(input + offset), span.load(recurrent + offset));
}

void lstm_step(const float* input, const float* recurrent, float* cell, float* hidden, int64_t size) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Floats admit = sigmoid(gate(span, input, recurrent, 0));
    const Floats keep = sigmoid(gate(span, input, recurrent, 2 * size));
    const Floats candidate = tanh(gate(span, input, recurrent, 3 * size));
    span.store(hn::MulAdd(keep, span.load(cell), hn::Mul(admit, candidate)), cell);
  });
  // A loop of its own halves the chain of dependent instructions, so that iterations overlap.
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::Mul(sigmoid(gate(span, input, recurrent, size)), tanh(span.load(cell))), hidden);
  });
}

void gru_reset(const float* input, const float* recurrent, const float* hidden, float* out, int64_t size) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::Mul(sigmoid(gate(span, input, recurrent, size)), span.load(hidden)), out);
  });
}

void gru_step(const float* input, const float* recurrent, bool resets, float* hidden, int64_t size) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Floats keep = sigmoid(gate(span, input, recurrent, 0));
    const Floats reset = resets ? sigmoid(gate(span, input, recurrent, size)) : splat(1);
    const Floats candidate =
        tanh(hn::MulAdd(reset, span.load(recurrent + 2 * size), span.load(input + 2 * size)));
    span.store(hn::MulAdd(keep, span.load(hidden), hn::Mul(hn::Sub(splat(1), keep), candidate)), hidden);
  });
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void lstm_step(const float* input, const float* recurrent, float* cell, float* hidden, int64_t size) {
  SARDONYX_DISPATCH(lstm_step)(input, recurrent, cell, hidden, size);
}

void gru_reset(const float* input, const float* recurrent, const float* hidden, float* out, int64_t size) {
  SARDONYX_DISPATCH(gru_reset)(input, recurrent, hidden, out, size);
}

void gru_step(const float* input, const float* recurrent, bool resets, float* hidden, int64_t size) {
  SARDONYX_DISPATCH(gru_step)(input, recurrent, resets, hidden, size);
}

}  // namespace sardonyx::kernels
#endif
