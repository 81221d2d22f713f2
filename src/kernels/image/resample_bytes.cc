#include "kernels/image/resample_bytes.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "base/lists.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/resample_bytes.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

constexpr int kFractionBits = 22;

/// Makes the outputs `begin..end` of one line. `sign` raises signed codes by 128.
void blend_bytes(const ResampledAxis& axis, const int32_t* weights, int64_t inner, uint8_t sign,
                 const uint8_t* x, uint8_t* y, int64_t begin, int64_t end) {
  constexpr int32_t kHalf = 1 << (kFractionBits - 1);
  const Words signs = hn::Set(kWords, sign);
  for (int64_t o = begin; o < end; ++o) {
    const uint8_t* from = x + axis.first[o] * inner;
    const int32_t* own = weights + o * axis.taps;
    const int64_t count = axis.counts[o];
    uint8_t* to = y + o * inner;
    int64_t i = 0;
    for (; i + kLanes <= inner; i += kLanes) {
      Words sum = hn::Set(kWords, kHalf);
      for (int64_t k = 0; k < count; ++k) {
        const Words codes = hn::Xor(load_codes(from + k * inner + i, kLanes), signs);
        sum = hn::Add(sum, hn::Mul(codes, hn::Set(kWords, own[k])));
      }
      sum = hn::Min(hn::Max(hn::ShiftRight<kFractionBits>(sum), hn::Zero(kWords)), hn::Set(kWords, 255));
      store_codes(hn::Xor(sum, signs), to + i, kLanes);
    }
    for (; i < inner; ++i) {
      int64_t sum = kHalf;
      for (int64_t k = 0; k < count; ++k) sum += int64_t{from[k * inner + i] ^ sign} * own[k];
      to[i] = static_cast<uint8_t>(std::clamp<int64_t>(sum >> kFractionBits, 0, 255) ^ sign);
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

constexpr double kOne = 1 << HWY_STATIC_DISPATCH(kFractionBits);

}  // namespace

bool ByteResampler::suits(const ResampledAxis& axis) {
  // Each weight is off by up to half a unit.
  constexpr int64_t kMostTaps = 4096;
  for (auto own = axis.weights.begin(); own != axis.weights.end(); own += axis.taps) {
    const double total =
        std::accumulate(own, own + axis.taps, 0.0, [](double sum, double w) { return sum + std::abs(w); });
    if (!(total < 2)) return false;
  }
  return axis.taps <= kMostTaps;
}

ByteResampler::ByteResampler(ResampledAxis axis, int64_t outer, int64_t inner)
    : axis_(std::move(axis)),
      weights_(transformed(std::exchange(axis_.weights, {}),
                           [](double weight) { return static_cast<int32_t>(std::lround(weight * kOne)); })),
      outer_(outer),
      inner_(inner) {}

void ByteResampler::run(const uint8_t* x, uint8_t* y, bool is_signed, Workspace& workspace) const {
  const int64_t cost = (axis_.taps + 2) * (inner_ / 8 + inner_ % 8);
  workspace.parallel_ranges(outer_ * axis_.output, cost, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin / axis_.output; line * axis_.output < end; ++line) {
      const int64_t start = line * axis_.output;
      SARDONYX_DISPATCH(blend_bytes)(
          axis_, weights_.data(), inner_, is_signed ? 0x80 : 0, x + line * axis_.input * inner_,
          y + start * inner_, std::max<int64_t>(begin - start, 0), std::min(end - start, axis_.output));
    }
  });
}

}  // namespace sardonyx::kernels
#endif
