#include "kernels/attention/rotary.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/rotary.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

void rotate_pairs(const Rotation& rotation, const float* in, float* out, int64_t size) {
  const int64_t pairs = rotation.pairs;
  const auto turn = [&](auto span, Floats& x, Floats& y) HWY_ATTR {
    const Floats cosine = span.load(rotation.cosines);
    const Floats sine = span.load(rotation.sines);
    const Floats turned_x = hn::NegMulAdd(sine, y, hn::Mul(cosine, x));
    y = hn::MulAdd(sine, x, hn::Mul(cosine, y));
    x = turned_x;
  };
  if (rotation.interleaved) {
    for_each_span(pairs, [&](auto span) HWY_ATTR {
      // Only the last few pairs go through a copy.
      const bool is_whole = span.count == kLanes;
      float both[2 * kLanes] = {};
      if (!is_whole) std::memcpy(both, in + 2 * span.start, 2 * span.count * sizeof(float));
      Floats x;
      Floats y;
      hn::LoadInterleaved2(kF32, is_whole ? in + 2 * span.start : both, x, y);
      turn(span, x, y);
      hn::StoreInterleaved2(x, y, kF32, is_whole ? out + 2 * span.start : both);
      if (!is_whole) std::memcpy(out + 2 * span.start, both, 2 * span.count * sizeof(float));
    });
  } else {
    for_each_span(pairs, [&](auto span) HWY_ATTR {
      Floats x = span.load(in);
      Floats y = span.load(in + pairs);
      turn(span, x, y);
      span.store(x, out);
      span.store(y, out + pairs);
    });
  }
  std::copy(in + 2 * pairs, in + size, out + 2 * pairs);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void rotate_pairs(const Rotation& rotation, const float* in, float* out, int64_t size) {
  SARDONYX_DISPATCH(rotate_pairs)(rotation, in, out, size);
}

}  // namespace sardonyx::kernels
#endif
