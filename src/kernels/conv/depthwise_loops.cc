#include "kernels/conv/depthwise_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/depthwise_loops.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

using Block = DepthwiseBlock;
constexpr int kPixels = kDepthwisePixels;
using Sums = Floats[kPixels];

HWY_INLINE Floats rotated(const Block& block, Floats sum) {
  return hn::TableLookupLanes(sum, hn::SetTableIndices(kF32, block.rotation));
}

/// One vector of channels. `add_run(inputs, weights, sums)` adds a run, which has `run_inputs` pixels.
template <class Lanes, class AddRun>
HWY_INLINE void convolve_vector(const Block& block, int64_t channel, Lanes lanes, int64_t run_inputs,
                                const AddRun& add_run) {
  Floats bias = lanes.read(block.bias + channel);
  if (block.sweeps > 1) bias = rotated(block, bias);  // So that it comes full circle.
  Sums sums;
  HWY_UNROLL(8)
  for (Floats& sum : sums) sum = bias;
  const float* weights = block.weights + channel / kLanes * block.sweeps * block.sweep_size;
  for (int64_t sweeps = block.sweeps;; weights += block.sweep_size) {
    const float* const* inputs = block.inputs;
    for (int64_t run = 0; run < block.runs; ++run, inputs += run_inputs)
      add_run(inputs, weights + block.run_weights[run], sums);
    if (--sweeps == 0) break;
    HWY_UNROLL(8)
    for (Floats& sum : sums) sum = rotated(block, sum);
  }
  const Floats low = splat(block.low);
  const Floats high = splat(block.high);
  // Copies, which the stores cannot alias.
  const int64_t pixels = block.pixels;
  const int64_t stride = block.pixel_stride;
  const float* residual = block.residual;
  float* y = block.y;
  HWY_UNROLL(8)
  for (int pixel = 0; pixel < kPixels; ++pixel, channel += stride) {
    if (pixel >= pixels) break;
    Floats sum = sums[pixel];
    if (HWY_UNLIKELY(residual != nullptr)) sum = hn::Add(sum, lanes.read(residual + channel));
    lanes.write(clamp(sum, low, high), y + channel);
  }
}

/// Whole vectors. A run is `kTaps` adjacent taps, and neighbouring outputs lie `kStride` inputs apart.
template <int kTaps, int kStride>
void convolve_vectors(const Block& block, int64_t channel, int64_t end) {
  constexpr int kInputs = (kPixels - 1) * kStride + kTaps;
  const auto add_run = [&](const float* const* inputs, const float* weights, Sums& sums) SARDONYX_LOOP_BODY {
    Floats taps[kTaps];
    HWY_UNROLL(7)
    for (int tap = 0; tap < kTaps; ++tap) taps[tap] = load(weights + tap * kLanes);
    HWY_UNROLL(21)
    for (int i = 0; i < kInputs; ++i) {
      const Floats x = load(inputs[i] + channel);
      HWY_UNROLL(7)
      for (int tap = 0; tap < kTaps; ++tap) {
        const int pixel = (i - tap) / kStride;
        if (i >= tap && (i - tap) % kStride == 0 && pixel < kPixels)
          sums[pixel] = hn::MulAdd(x, taps[tap], sums[pixel]);
      }
    }
  };
  for (; channel < end; channel += kLanes) convolve_vector(block, channel, AllLanes{}, kInputs, add_run);
}

void convolve_rest(const Block& block, int64_t channel, int64_t end) {
  const FirstLanes lanes{end - channel};
  const int64_t stride = block.run_stride;
  convolve_vector(block, channel, lanes, (kPixels - 1) * stride + block.run_taps,
                  [&](const float* const* inputs, const float* weights, Sums& sums) SARDONYX_LOOP_BODY {
                    for (int64_t tap = 0; tap < block.run_taps; ++tap) {
                      const Floats weight = load(weights + tap * kLanes);
                      HWY_UNROLL(8)
                      for (int pixel = 0; pixel < kPixels; ++pixel) {
                        const Floats x = lanes.read(inputs[pixel * stride + tap] + channel);
                        sums[pixel] = hn::MulAdd(x, weight, sums[pixel]);
                      }
                    }
                  });
}

DepthwiseLoop loop_for_runs(int64_t taps, [[maybe_unused]] int64_t stride) {
  // Without vectors, the longer runs would not repay their code.
  if constexpr (kLanes > 1) {
    if (taps == 7 && stride == 1) return &convolve_vectors<7, 1>;
    if (taps == 5 && stride <= 2) return stride == 2 ? &convolve_vectors<5, 2> : &convolve_vectors<5, 1>;
    if (taps == 3 && stride <= 2) return stride == 2 ? &convolve_vectors<3, 2> : &convolve_vectors<3, 1>;
  }
  return taps == 1 ? &convolve_vectors<1, 1> : nullptr;
}

void gather(const float* const* pixels, int64_t count, int64_t channel, float* to) {
  for (int64_t i = 0; i < count; ++i) store(load(pixels[i] + channel), to + i * kLanes);
}

}  // namespace

const DepthwiseLoops& depthwise_loops() {
  static constexpr DepthwiseLoops kLoops{kLanes, &loop_for_runs, kLanes > 1 ? &convolve_rest : nullptr,
                                         &gather};
  return kLoops;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const DepthwiseLoops& depthwise_loops() { return SARDONYX_DISPATCH(depthwise_loops)(); }

}  // namespace sardonyx::kernels
#endif
