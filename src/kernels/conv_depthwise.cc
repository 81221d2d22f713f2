// Depthwise convolution: vectors run along the channels, and a block of pixels shares each load of weights.

#include "kernels/conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv_depthwise.cc"
#include "kernels/foreach_isa.h"
#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// Neighbouring outputs of one line, and the taps that lie inside the image for all of them.
struct Pixels {
  /// At the first such tap, of the first output.
  const float* x;
  const float* weights;
  int64_t tap_rows;
  int64_t tap_columns;
  float* y;
  const float* residual;
};

/// Distances in floats, and what the whole convolution shares.
struct Steps {
  int64_t channels;
  int64_t pixel;
  int64_t tap_column;
  int64_t tap_row;
  int64_t weight_row;
  const float* bias;
  float low;
  float high;
};

#define SARDONYX_EACH_SUM                         \
  HWY_UNROLL(6)                                   \
  for (int p = 0; p < kPixels; ++p) HWY_UNROLL(8) \
  for (int v = 0; v < kVectors; ++v)

/// `kVectors` vectors of channels from `channel` on; or, with 0 of them, the channels that fill no vector.
template <int kPixels, int kWholeVectors>
HWY_INLINE void convolve_block(const Pixels& at, const Steps& steps, int64_t channel) {
  constexpr int kVectors = std::max(kWholeVectors, 1);
  const auto read = [&](const float* from) HWY_ATTR {
    return kWholeVectors > 0 ? load(from) : load_first(from, steps.channels - channel);
  };
  Floats sums[kPixels][kVectors];
  SARDONYX_EACH_SUM sums[p][v] =
      steps.bias != nullptr ? read(steps.bias + channel + v * kLanes) : hn::Zero(kF32);
  for (int64_t row = 0; row < at.tap_rows; ++row) {
    const float* x = at.x + row * steps.tap_row + channel;
    const float* weights = at.weights + row * steps.weight_row + channel;
    for (int64_t column = 0; column < at.tap_columns;
         ++column, x += steps.tap_column, weights += steps.channels) {
      SARDONYX_EACH_SUM sums[p][v] =
          hn::MulAdd(read(x + p * steps.pixel + v * kLanes), read(weights + v * kLanes), sums[p][v]);
    }
  }
  if (at.residual != nullptr) {
    SARDONYX_EACH_SUM sums[p][v] =
        hn::Add(sums[p][v], read(at.residual + p * steps.channels + channel + v * kLanes));
  }
  SARDONYX_EACH_SUM {
    const Floats result = clamp(sums[p][v], splat(steps.low), splat(steps.high));
    float* to = at.y + p * steps.channels + channel + v * kLanes;
    kWholeVectors > 0 ? store(result, to) : store_first(result, to, steps.channels - channel);
  }
}

#undef SARDONYX_EACH_SUM

template <int kPixels>
void convolve_pixels(const Pixels at, const Steps steps) {  // By value, so that stores cannot alias them.
  constexpr int kVectors = kPixels == 1 ? 8 : kPixels == 2 ? 4 : 2;
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= steps.channels; channel += kVectors * kLanes)
    convolve_block<kPixels, kVectors>(at, steps, channel);
  for (; channel + kLanes <= steps.channels; channel += kLanes)
    convolve_block<kPixels, 1>(at, steps, channel);
  if (channel < steps.channels) convolve_block<kPixels, 0>(at, steps, channel);
}

/// The taps of output `position` that lie inside the image.
struct Taps {
  Taps(const WindowAxis& axis, int64_t position)
      : input(position * axis.stride - axis.pad_before), count(axis.kernel) {
    if (input + axis.extent() > axis.input)
      count = ceil_div(std::max<int64_t>(axis.input - input, 0), axis.dilation);
    if (input < 0) first = std::min(ceil_div(-input, axis.dilation), count);
    count -= first;
    input = count > 0 ? input + first * axis.dilation : 0;
  }
  int64_t input;
  int64_t first = 0;
  int64_t count;
};

}  // namespace

/// Outputs `begin..end` of one line, counted through the batch.
void convolve_line(const WindowAxis& down, const WindowAxis& across, int64_t channels, int64_t line,
                   int64_t begin, int64_t end, const float* x, const float* weights, float* y,
                   const Epilogue& epilogue) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr int kMostPixels = 6;
  static constexpr std::array kByCount = {&convolve_pixels<1>, &convolve_pixels<2>, &convolve_pixels<3>,
                                          &convolve_pixels<4>, &convolve_pixels<5>, &convolve_pixels<6>};
  const bool clips = epilogue.activation.kind == Activation::Kind::kClip;
  const Steps steps{channels,
                    across.stride * channels,
                    across.dilation * channels,
                    down.dilation * across.input * channels,
                    across.kernel * channels,
                    epilogue.bias,
                    clips ? epilogue.activation.alpha : -kInfinity,
                    clips ? epilogue.activation.beta : kInfinity};
  const Taps rows(down, line % down.output);
  const float* x_line = x + (line / down.output * down.input + rows.input) * across.input * channels;
  const int64_t inner_end =
      std::min((across.input + across.pad_before - across.extent()) / across.stride + 1, end);
  for (int64_t position = begin; position < end;) {
    const Taps columns(across, position);
    const int64_t inner = columns.count == across.kernel ? inner_end - position : 1;
    const int64_t count = inner <= kMostPixels ? inner : inner < 2 * kMostPixels ? inner / 2 : kMostPixels;
    const int64_t offset = (line * across.output + position) * channels;
    kByCount[count - 1](
        {x_line + columns.input * channels,
         weights + rows.first * steps.weight_row + columns.first * channels, rows.count, columns.count,
         y + offset, epilogue.residual != nullptr ? epilogue.residual + offset : nullptr},
        steps);
    if (epilogue.activation.kind > Activation::Kind::kClip)
      activate(epilogue.activation, y + offset, y + offset, count * channels);
    position += count;
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

int64_t depthwise_size(const ConvShape& shape) { return shape.taps() * shape.groups; }

void pack_depthwise(const ConvShape& shape, const float* weights, float* packed, Workspace& /*workspace*/) {
  const int64_t taps = shape.taps();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < shape.groups; ++channel) {
      std::memcpy(packed++, static_cast<const void*>(weights + channel * taps + tap), sizeof(float));
    }
  }
}

void run_depthwise(const ConvShape& shape, const float* x, const float* packed, float* y,
                   const Epilogue& epilogue, Workspace& workspace) {
  const WindowAxis down = shape.window.size() == 2 ? shape.window[0] : WindowAxis{};
  const WindowAxis& across = shape.window.back();
  const int64_t pixel_cost = (shape.taps() + 6) * ceil_div(shape.groups, 8) * 2 / 3;
  // A signal is one long line, so lines are cut into pieces too.
  constexpr int64_t kPiece = 240;
  const int64_t pieces = ceil_div(across.output, kPiece);
  workspace.parallel_ranges(shape.batch * down.output * pieces, pixel_cost * std::min(across.output, kPiece),
                            [&](int64_t begin, int64_t end) {
                              for (int64_t i = begin; i < end; ++i) {
                                const int64_t first = i % pieces * kPiece;
                                SARDONYX_DISPATCH(convolve_line)(
                                    down, across, shape.groups, i / pieces, first,
                                    std::min(first + kPiece, across.output), x, packed, y, epilogue);
                              }
                            });
}

}  // namespace

const ConvMethod kDepthwiseConv{&depthwise_size, &pack_depthwise, &run_depthwise};

}  // namespace sardonyx::kernels
#endif
