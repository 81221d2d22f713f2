// Depthwise convolution. Vectors run along the channels, and a block of neighbouring outputs shares each load
// of an input or a weight. Inputs are reached through a table of pointers, in which padding points at zeros.

#include "kernels/conv/conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/depthwise.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

// With up to seven weights and one input, these sums fill 16 registers.
constexpr int kPixels = 8;

struct Block {
  /// For each run of taps, the input pixels that the block's outputs see through it.
  const float* const* inputs;
  int64_t runs;
  const float* weights;
  int64_t channels;
  /// The ones to make.
  int64_t first_channel;
  int64_t end_channel;
  int64_t pixels;
  /// Floats from one of those outputs to the next.
  int64_t pixel_stride;
  const float* bias;
  const float* residual;
  float* y;
  float low;
  float high;
};

/// One vector of channels. A run is `kTaps` adjacent taps, and neighbouring outputs lie `kStride` inputs
/// apart.
template <int kTaps, int kStride, bool kWhole>
HWY_INLINE void convolve_vector(const Block& block, int64_t channel) {
  constexpr int kInputs = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = block.channels;
  const auto read = [&](const float* from) HWY_ATTR {
    return kWhole ? load(from + channel) : load_first(from + channel, channels - channel);
  };
  Floats sums[kPixels];
  const Floats bias = read(block.bias);
  HWY_UNROLL(8)
  for (Floats& sum : sums) sum = bias;
  const float* const* inputs = block.inputs;
  const float* weights = block.weights;
  for (int64_t run = 0; run < block.runs; ++run, inputs += kInputs) {
    Floats taps[kTaps];
    HWY_UNROLL(7)
    for (int tap = 0; tap < kTaps; ++tap, weights += channels) taps[tap] = read(weights);
    HWY_UNROLL(21)
    for (int i = 0; i < kInputs; ++i) {
      const Floats x = read(inputs[i]);
      HWY_UNROLL(7)
      for (int tap = 0; tap < kTaps; ++tap) {
        const int pixel = (i - tap) / kStride;
        if (i >= tap && (i - tap) % kStride == 0 && pixel < kPixels)
          sums[pixel] = hn::MulAdd(x, taps[tap], sums[pixel]);
      }
    }
  }
  const Floats low = splat(block.low);
  const Floats high = splat(block.high);
  HWY_UNROLL(8)
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (pixel >= block.pixels) break;
    Floats sum = sums[pixel];
    if (HWY_UNLIKELY(block.residual != nullptr))
      sum = hn::Add(sum, read(block.residual + pixel * block.pixel_stride));
    float* to = block.y + pixel * block.pixel_stride + channel;
    kWhole ? store(clamp(sum, low, high), to) : store_first(clamp(sum, low, high), to, channels - channel);
  }
}

template <int kTaps, int kStride>
void convolve_block(const Block& shared) {
  const Block block = shared;  // A copy, which the stores cannot alias.
  int64_t channel = block.first_channel;
  for (; channel + kLanes <= block.end_channel; channel += kLanes)
    convolve_vector<kTaps, kStride, true>(block, channel);
  if (channel < block.end_channel) convolve_vector<kTaps, kStride, false>(block, channel);
}

/// How the taps of one kernel row are cut into runs.
struct Runs {
  explicit Runs(const WindowAxis& axis) : input_step(axis.stride) {
    if (axis.stride > (axis.dilation == 1 ? 2 : 1) ||
        (axis.dilation > 1 && axis.dilation * kPixels / 2 > axis.output))
      return;
    const bool strided = axis.stride == 2;
    if (axis.kernel % 7 == 0 && !strided) {
      taps = 7, convolve = &convolve_block<7, 1>;
    } else if (axis.kernel % 5 == 0) {
      taps = 5, convolve = strided ? &convolve_block<5, 2> : &convolve_block<5, 1>;
    } else if (axis.kernel % 3 == 0) {
      taps = 3, convolve = strided ? &convolve_block<3, 2> : &convolve_block<3, 1>;
    } else {
      return;
    }
    inputs = (kPixels - 1) * axis.stride + taps;
    input_step = spacing = axis.dilation;
  }

  int64_t blocks_in_line(const WindowAxis& axis) const {
    return ceil_div(axis.output, kPixels * spacing) * spacing;
  }

  // Any geometry can be taken a tap at a time.
  int64_t taps = 1;
  void (*convolve)(const Block&) = &convolve_block<1, 1>;
  int64_t inputs = kPixels;
  int64_t input_step;
  /// Between the outputs of a block. Under a dilation, those that far apart share inputs, and blocks
  /// interleave.
  int64_t spacing = 1;
};

}  // namespace

/// Blocks `begin..end`, counted along each line and through the batch, for whole vectors of their channels.
void convolve_blocks(const WindowAxis& down, const WindowAxis& across, int64_t channels,
                     int64_t first_channel, int64_t end_channel, int64_t begin, int64_t end, const float* x,
                     const float* weights, float* y, const Epilogue& epilogue, Workspace& workspace) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Runs runs(across);
  const int64_t runs_in_row = across.kernel / runs.taps;
  auto* zeros = workspace.scratch<float>(channels);
  std::fill_n(zeros, channels, 0.0F);
  auto* table = workspace.scratch<const float*>(down.kernel * runs_in_row * runs.inputs);
  const bool clips = epilogue.activation.kind == Activation::Kind::kClip;
  Block block{};
  block.inputs = table;
  block.channels = channels;
  block.first_channel = first_channel;
  block.end_channel = end_channel;
  block.pixel_stride = runs.spacing * channels;
  block.bias = epilogue.bias != nullptr ? epilogue.bias : zeros;
  block.low = clips ? epilogue.activation.alpha : -kInfinity;
  block.high = clips ? epilogue.activation.beta : kInfinity;

  const int64_t blocks_in_line = runs.blocks_in_line(across);
  for (int64_t line = begin / blocks_in_line; line * blocks_in_line < end; ++line) {
    // Kernel rows that lie in the padding are left out.
    const int64_t top = line % down.output * down.stride - down.pad_before;
    const int64_t end_row =
        std::min(ceil_div(std::max<int64_t>(down.input - top, 0), down.dilation), down.kernel);
    const int64_t first_row = std::min(ceil_div(std::max<int64_t>(-top, 0), down.dilation), end_row);
    const float* image = x + line / down.output * down.input * across.input * channels;
    block.runs = (end_row - first_row) * runs_in_row;
    block.weights = weights + first_row * across.kernel * channels;

    const int64_t end_block = std::min(end - line * blocks_in_line, blocks_in_line);
    for (int64_t index = std::max<int64_t>(begin - line * blocks_in_line, 0); index < end_block; ++index) {
      const int64_t pixel = index / runs.spacing * kPixels * runs.spacing + index % runs.spacing;
      if (pixel >= across.output) break;
      const float** entry = table;
      for (int64_t row = first_row; row < end_row; ++row) {
        const float* x_row = image + (top + row * down.dilation) * across.input * channels;
        for (int64_t run = 0; run < runs_in_row; ++run) {
          int64_t column = pixel * across.stride - across.pad_before + run * runs.taps * across.dilation;
          for (int64_t i = 0; i < runs.inputs; ++i, column += runs.input_step) {
            *entry++ = static_cast<uint64_t>(column) < static_cast<uint64_t>(across.input)
                           ? x_row + column * channels
                           : zeros;
          }
        }
      }
      const int64_t offset = (line * across.output + pixel) * channels;
      block.pixels = std::min<int64_t>(kPixels, ceil_div(across.output - pixel, runs.spacing));
      block.y = y + offset;
      block.residual = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr;
      runs.convolve(block);
      if (epilogue.activation.kind > Activation::Kind::kClip) {
        activate_block(epilogue.activation, block.y + first_channel, block.pixels,
                       end_channel - first_channel, block.pixel_stride);
      }
    }
  }
}

void run_depthwise(const ConvShape& shape, const float* x, const float* packed, float* y,
                   const Epilogue& epilogue, Workspace& workspace) {
  const WindowAxis down = shape.window.size() == 2 ? shape.window[0] : WindowAxis{};
  const WindowAxis& across = shape.window.back();
  const int64_t blocks = shape.batch * down.output * Runs(across).blocks_in_line(across);
  if (blocks == 0 || shape.groups == 0) return;
  // A small image has fewer blocks than there are threads, but many channels.
  const int64_t size = round_up(ceil_div(shape.groups, ceil_div(workspace.threads(), blocks)), 64);
  const int64_t cost = (shape.taps() + 6) * ceil_div(std::min(size, shape.groups), 2) * kSlowdown;
  workspace.parallel_ranges(
      ceil_div(shape.groups, size) * blocks, cost, [&](int64_t begin, int64_t end, Workspace& local) {
        for (int64_t slice = begin / blocks; slice * blocks < end; ++slice) {
          convolve_blocks(down, across, shape.groups, slice * size,
                          std::min((slice + 1) * size, shape.groups),
                          std::max<int64_t>(begin - slice * blocks, 0),
                          std::min(end - slice * blocks, blocks), x, packed, y, epilogue, local);
        }
      });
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
  SARDONYX_DISPATCH(run_depthwise)(shape, x, packed, y, epilogue, workspace);
}

}  // namespace

const ConvMethod kDepthwiseConv{&depthwise_size, &pack_depthwise, &run_depthwise};

}  // namespace sardonyx::kernels
#endif
