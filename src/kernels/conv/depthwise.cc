// Depthwise convolution. Vectors run along the channels, and a block of neighbouring outputs shares each load
// of an input or a weight. Inputs are reached through a table of pointers, in which padding points at zeros.
//
// Groups of several channels fit too, if a vector holds whole ones. They take a sweep over the window for
// each channel of a group; between sweeps the sums rotate by a lane within their groups, so each meets every
// input.

#include <cstring>
#include <limits>

#include "kernels/conv/conv.h"
#include "kernels/conv/depthwise_loops.h"
#include "kernels/conv/volume.h"
#include "kernels/vector/strided_copy.h"

namespace sardonyx::kernels {
namespace {

constexpr int64_t kPixels = kDepthwisePixels;

/// How the taps of one kernel row are cut into runs.
struct Runs {
  explicit Runs(const WindowAxis& axis) : input_step(axis.stride) {
    if (axis.dilation > 1 && (axis.stride > 1 || axis.dilation * kPixels / 2 > axis.output)) return;
    for (const int64_t length : {7, 5, 3}) {
      const DepthwiseLoop loop =
          axis.kernel % length == 0 ? depthwise_loops().for_runs(length, axis.stride) : nullptr;
      if (loop == nullptr) continue;
      taps = length;
      convolve = loop;
      stride = axis.stride;
      input_step = spacing = axis.dilation;
      return;
    }
  }

  int64_t inputs() const { return (kPixels - 1) * stride + taps; }
  int64_t blocks_in_line(const WindowAxis& axis) const {
    return ceil_div(axis.output, kPixels * spacing) * spacing;
  }

  // Any geometry can be taken a tap at a time.
  int64_t taps = 1;
  /// Among a run's inputs, from one output's to the next one's.
  int64_t stride = 1;
  DepthwiseLoop convolve = depthwise_loops().for_runs(1, 1);
  int64_t input_step;
  /// Between the outputs of a block. Under a dilation, those that far apart share inputs, and blocks
  /// interleave.
  int64_t spacing = 1;
};

/// The window, with the axis that runs lie along last: the rows, unless the kernel is one long column.
struct Axes {
  explicit Axes(const Window& whole) : window(squeezed(whole)) {
    const int64_t input_row = window[2].input;
    const int64_t output_row = window[2].output;
    const bool is_column = window[2].kernel == 1 && window[1].kernel >= 5;
    input_steps = {is_column ? 1 : input_row, is_column ? input_row : 1};
    output_steps = {is_column ? 1 : output_row, is_column ? output_row : 1};
    if (is_column) std::swap(window[1], window[2]);
  }

  /// In pixels.
  struct Steps {
    int64_t down;
    int64_t across;
  };
  Volume window;
  Steps input_steps;
  Steps output_steps;
};

/// Makes blocks of outputs, from an image that has as many channels.
class Blocks {
 public:
  Blocks(const ConvShape& shape, const Axes& axes, const float* weights, const Epilogue& epilogue,
         Workspace& workspace)
      : axes_(axes), runs_(axes.window[2]), channels_(shape.output_channels), epilogue_(epilogue) {
    const int64_t most_runs = shape.taps() / runs_.taps;
    const int64_t sweeps = shape.group_inputs();
    auto* zeros = workspace.scratch<float>(channels_);
    std::fill_n(zeros, channels_, 0.0F);
    zeros_ = zeros;
    table_ = workspace.scratch<const float*>(most_runs * runs_.inputs());
    run_rows_ = workspace.scratch<const float*>(most_runs);
    run_weights_ = workspace.scratch<int64_t>(most_runs);
    // Pixels whose distance is a large power of two evict each other, and many sweeps would miss them each
    // time.
    if (sweeps >= 4 && channels_ % 256 == 0) {
      const int64_t entries = most_runs * runs_.inputs();
      copies_ = workspace.scratch<float>(entries * loops_.lanes);
      table_of_copies_ = workspace.scratch<const float*>(entries);
      for (int64_t i = 0; i < entries; ++i) table_of_copies_[i] = copies_ + i * loops_.lanes;
    }
    auto* rotation = workspace.scratch<int32_t>(loops_.lanes);
    for (int64_t lane = 0; lane < loops_.lanes; ++lane)
      rotation[lane] = static_cast<int32_t>((lane & -sweeps) | ((lane + 1) & (sweeps - 1)));
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const bool clips = epilogue.activation.kind == Activation::Kind::kClip;
    block_.run_taps = runs_.taps;
    block_.run_stride = runs_.stride;
    block_.inputs = table_;
    block_.run_weights = run_weights_;
    block_.weights = weights;
    block_.sweeps = sweeps;
    block_.sweep_size = shape.taps() * loops_.lanes;
    block_.rotation = rotation;
    block_.pixel_stride = runs_.spacing * axes.output_steps.across * channels_;
    block_.bias = epilogue.bias != nullptr ? epilogue.bias : zeros;
    block_.low = clips ? epilogue.activation.alpha : -kInfinity;
    block_.high = clips ? epilogue.activation.beta : kInfinity;
  }

  /// Blocks `begin..end`, counted along each line and through the batch.
  void make(int64_t begin, int64_t end, int64_t first_channel, int64_t end_channel, const float* x,
            float* y) {
    const WindowAxis& across = axes_.window[2];
    const int64_t blocks_in_line = runs_.blocks_in_line(across);
    const int64_t end_of_vectors = end_channel / loops_.lanes * loops_.lanes;
    for (int64_t line = begin / blocks_in_line; line * blocks_in_line < end; ++line) {
      const int64_t rows = find_rows(line, x);
      const int64_t row = line % axes_.window[1].output;
      const int64_t first_output = (line - row) * across.output + row * axes_.output_steps.down;
      const int64_t end_block = std::min(end - line * blocks_in_line, blocks_in_line);
      for (int64_t index = std::max<int64_t>(begin - line * blocks_in_line, 0); index < end_block; ++index) {
        const int64_t pixel = index / runs_.spacing * kPixels * runs_.spacing + index % runs_.spacing;
        if (pixel >= across.output) break;
        fill_table(rows, pixel);
        const int64_t offset = (first_output + pixel * axes_.output_steps.across) * channels_;
        block_.pixels = std::min<int64_t>(kPixels, ceil_div(across.output - pixel, runs_.spacing));
        block_.y = y + offset;
        block_.residual = epilogue_.residual != nullptr ? epilogue_.residual + offset : nullptr;
        if (copies_ != nullptr) {
          convolve_copies(first_channel, end_of_vectors);
        } else {
          runs_.convolve(block_, first_channel, end_of_vectors);
        }
        if (end_of_vectors < end_channel) loops_.rest(block_, end_of_vectors, end_channel);
        if (epilogue_.activation.kind > Activation::Kind::kClip) {
          activate_block(epilogue_.activation, block_.y + first_channel, block_.pixels,
                         end_channel - first_channel, block_.pixel_stride);
        }
      }
    }
  }

 private:
  /// Lists the input rows that a line of outputs reads, but for those in the padding, and counts them.
  int64_t find_rows(int64_t line, const float* x) {
    const auto& [through, down, across] = axes_.window;
    const int64_t front = line / down.output % through.output * through.stride - through.pad_before;
    const int64_t top = line % down.output * down.stride - down.pad_before;
    const int64_t first_slice = line / down.output / through.output * through.input + front;
    const Inside slices(front, through.dilation, through.kernel, through.input);
    const Inside rows(top, down.dilation, down.kernel, down.input);
    int64_t count = 0;
    block_.runs = 0;
    for (int64_t i = slices.first; i < slices.end; ++i) {
      for (int64_t j = rows.first; j < rows.end; ++j) {
        const int64_t pixel = (first_slice + i * through.dilation) * down.input * across.input +
                              (top + j * down.dilation) * axes_.input_steps.down;
        run_rows_[count++] = x + pixel * channels_;
        for (int64_t tap = 0; tap < across.kernel; tap += runs_.taps)
          run_weights_[block_.runs++] = ((i * down.kernel + j) * across.kernel + tap) * loops_.lanes;
      }
    }
    return count;
  }

  /// A vector at a time, from copies of its inputs that lie side by side.
  void convolve_copies(int64_t channel, int64_t end) const {
    const int64_t entries = block_.runs * runs_.inputs();
    DepthwiseBlock own = block_;
    own.inputs = table_of_copies_;
    for (; channel < end; channel += loops_.lanes) {
      loops_.gather(table_, entries, channel, copies_);
      own.weights = block_.weights + channel / loops_.lanes * own.sweeps * own.sweep_size;
      own.bias = block_.bias + channel;
      own.residual = block_.residual != nullptr ? block_.residual + channel : nullptr;
      own.y = block_.y + channel;
      runs_.convolve(own, 0, loops_.lanes);
    }
  }

  /// Column by column, since one that lies in the padding does so in every row.
  void fill_table(int64_t rows, int64_t pixel) {
    const WindowAxis across = axes_.window[2];
    const int64_t inputs = runs_.inputs();
    const int64_t row_entries = across.kernel / runs_.taps * inputs;
    const float* const* starts = run_rows_;
    const int64_t step = axes_.input_steps.across * channels_;
    const float* zeros = zeros_;
    const float** entry = table_;
    for (int64_t tap = 0; tap < across.kernel; tap += runs_.taps) {
      int64_t column = pixel * across.stride - across.pad_before + tap * across.dilation;
      for (int64_t i = 0; i < inputs; ++i, ++entry, column += runs_.input_step) {
        if (static_cast<uint64_t>(column) < static_cast<uint64_t>(across.input)) {
          for (int64_t row = 0; row < rows; ++row) entry[row * row_entries] = starts[row] + column * step;
        } else {
          for (int64_t row = 0; row < rows; ++row) entry[row * row_entries] = zeros;
        }
      }
    }
  }

  const DepthwiseLoops& loops_ = depthwise_loops();
  const Axes& axes_;
  Runs runs_;
  int64_t channels_;
  const Epilogue& epilogue_;
  const float* zeros_;
  const float** table_;
  float* copies_ = nullptr;
  const float** table_of_copies_ = nullptr;
  const float** run_rows_;
  int64_t* run_weights_;
  DepthwiseBlock block_{};
};

void convolve_depthwise(const ConvShape& shape, const float* x, const float* packed, float* y,
                        const Epilogue& epilogue, Workspace& workspace) {
  const Axes axes(shape.window);
  const Volume& window = axes.window;
  const int64_t channels = shape.output_channels;
  const int64_t blocks =
      shape.batch * window[0].output * window[1].output * Runs(window[2]).blocks_in_line(window[2]);
  if (blocks == 0 || channels == 0) return;
  // A small image has fewer blocks than there are threads, but many channels.
  const int64_t size = round_up(ceil_div(channels, ceil_div(workspace.threads(), blocks)), 64);
  const int64_t cost = (shape.taps() * shape.group_inputs() + 6) * ceil_div(std::min(size, channels), 2) *
                       ceil_div(8, vector_lanes());
  workspace.parallel_ranges(
      ceil_div(channels, size) * blocks, cost, [&](int64_t begin, int64_t end, Workspace& local) {
        Blocks maker(shape, axes, packed, epilogue, local);
        for (int64_t slice = begin / blocks; slice * blocks < end; ++slice) {
          maker.make(std::max<int64_t>(begin - slice * blocks, 0), std::min(end - slice * blocks, blocks),
                     slice * size, std::min((slice + 1) * size, channels), x, y);
        }
      });
}

int64_t depthwise_size(const ConvShape& shape) {
  return round_up(shape.output_channels, vector_lanes()) * shape.group_inputs() * shape.taps();
}

void pack_depthwise(const ConvShape& shape, const float* weights, float* packed, Workspace& /*workspace*/) {
  const int64_t lanes = vector_lanes();
  const int64_t taps = shape.taps();
  const int64_t sweeps = shape.group_inputs();
  std::fill_n(packed, depthwise_size(shape), 0.0F);
  for (int64_t channel = 0; channel < shape.output_channels; ++channel) {
    const int64_t input = channel % sweeps;
    float* to = packed + channel / lanes * sweeps * taps * lanes + channel % lanes;
    for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
      // The filter whose sum is in this lane during this sweep.
      const int64_t filter = channel - input + (input + sweep + 1) % sweeps;
      const float* from = weights + (filter * sweeps + input) * taps;
      for (int64_t tap = 0; tap < taps; ++tap, to += lanes)
        std::memcpy(to, static_cast<const void*>(from + tap), sizeof(float));
    }
  }
}

void run_depthwise(const ConvShape& shape, const float* x, const float* packed, float* y,
                   const Epilogue& epilogue, Workspace& workspace) {
  const ScratchScope scope(workspace);
  if (shape.output_channels > shape.input_channels) {
    // Under a depth multiplier, each group's inputs are repeated until there is one for each output.
    const int64_t inputs = shape.group_inputs();
    const int64_t outputs = shape.group_outputs();
    auto* repeated = workspace.scratch<float>(checked_multiply(shape.input_pixels(), shape.output_channels));
    StridedCopy(sizeof(float), {{shape.input_pixels() * shape.groups, outputs / inputs, inputs}},
                {{inputs, 0, 1}}, {{outputs, inputs, 1}})
        .run(x, repeated, workspace);
    x = repeated;
  }
  convolve_depthwise(shape, x, packed, y, epilogue, workspace);
}

}  // namespace

int64_t vector_lanes() { return depthwise_loops().lanes; }

const ConvMethod kDepthwiseConv{"depthwise filters", &depthwise_size, &pack_depthwise, &run_depthwise};

}  // namespace sardonyx::kernels
