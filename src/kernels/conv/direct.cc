// Convolution as one matrix product for each group. An output pixel's row is read in segments from the image,
// which is copied only to pad it.

#include <algorithm>
#include <array>

#include "kernels/conv/band.h"
#include "kernels/conv/conv.h"
#include "kernels/conv/tapwise.h"
#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {
namespace {

// Tensors have at most 32 axes.
using PerAxis = std::array<int64_t, 32>;

int64_t group_depth(const ConvShape& shape) { return shape.taps() * shape.group_inputs(); }
int64_t group_size(const ConvShape& shape) {
  return round_up(packed_size(group_depth(shape), shape.group_outputs()), 16);
}
int64_t direct_size(const ConvShape& shape) { return checked_multiply(shape.groups, group_size(shape)); }

PackedMatrix group_weights(const ConvShape& shape, const float* packed, int64_t group) {
  const int64_t depth = group_depth(shape);
  return {packed + group * group_size(shape), depth, shape.group_outputs(), depth * panel_width()};
}

/// The weights' depth runs over channels, then taps; an image's over taps, then channels.
void pack_direct(const ConvShape& shape, const float* weights, float* packed, Workspace& workspace) {
  const int64_t taps = shape.taps();
  const int64_t depth = group_depth(shape);
  const int64_t channels = depth / taps;
  const int64_t columns = shape.group_outputs();
  const int64_t width = panel_width();
  const int64_t panels = ceil_div(columns, width);
  workspace.parallel_ranges(
      shape.groups * panels, depth * width, [&](int64_t begin, int64_t end, Workspace& local) {
        float* unordered = taps > 1 ? local.scratch<float>(depth * width) : nullptr;
        for (int64_t i = begin; i < end; ++i) {
          const int64_t column = i % panels * width;
          float* panel = packed + i / panels * group_size(shape) + column * depth;
          pack_matrix({weights + (i / panels * columns + column) * depth, 1, depth}, depth,
                      std::min(width, columns - column), taps > 1 ? unordered : panel);
          for (int64_t tap = 0; tap < taps && taps > 1; ++tap) {
            for (int64_t channel = 0; channel < channels; ++channel) {
              std::copy_n(unordered + (channel * taps + tap) * width, width,
                          panel + (tap * channels + channel) * width);
            }
          }
        }
      });
}

class DirectConv {
 public:
  explicit DirectConv(const ConvShape& shape) : shape_(shape), rank_(std::ssize(shape.window)) {
    for (int64_t i = 0; i < rank_; ++i) {
      const WindowAxis& axis = shape.window[i];
      origin_[i] = -axis.pad_before;
      span_[i] = (axis.output - 1) * axis.stride + axis.extent();
      needs_padding_ = needs_padding_ || origin_[i] < 0 || origin_[i] + span_[i] > axis.input;
    }
    image_stride_ = shape.input_channels;
    for (int64_t i = rank_; i-- > 0;) {
      strides_[i] = image_stride_;
      image_stride_ = checked_multiply(image_stride_, needs_padding_ ? span_[i] : shape.window[i].input);
    }
  }

  /// The floats of one image's padded copy; 0 if the image serves as it is.
  int64_t padded_size() const { return needs_padding_ ? image_stride_ : 0; }

  void run(const float* x, const float* packed, float* y, const Epilogue& epilogue,
           Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const float* images = needs_padding_ ? pad(x, workspace) : x;
    const std::span<const int64_t> offsets = segment_offsets(workspace);
    const int64_t rows = shape_.output_pixels();
    const int64_t columns = shape_.group_outputs();

    // Each group is a job for all the threads only if that makes more tasks than the groups' rows do.
    constexpr int64_t kLeastRows = 24;
    const int64_t group_cost = rows * group_depth(shape_) * ceil_div(columns, 16) + 100;
    const int64_t wanted_tasks = 2 * int64_t{workspace.threads()};
    const int64_t parts = std::clamp<int64_t>(rows / kLeastRows, 1, ceil_div(wanted_tasks, shape_.groups));
    const bool shares_groups =
        shape_.groups > 1 &&
        shape_.groups * parts >=
            std::min(wanted_tasks, workspace.task_count(static_cast<double>(group_cost)));

    const auto multiply = [&](int64_t group, int64_t first_row, int64_t end_row, Workspace& local) {
      const float* channels = images + group * shape_.group_inputs();
      const auto locate = [&](int64_t first, int64_t count, const float** starts) {
        locate_rows(channels, first_row + first, count, starts);
      };
      const int64_t offset = first_row * shape_.output_channels + group * columns;
      gemm({end_row - first_row, locate, offsets}, group_weights(shape_, packed, group), y + offset,
           shape_.output_channels,
           {epilogue.bias != nullptr ? epilogue.bias + group * columns : nullptr,
            epilogue.residual != nullptr ? epilogue.residual + offset : nullptr, epilogue.activation},
           local);
    };
    if (!shares_groups) {
      for (int64_t group = 0; group < shape_.groups; ++group) multiply(group, 0, rows, workspace);
      return;
    }
    workspace.parallel_ranges(
        shape_.groups * parts, group_cost / parts, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t part = i / shape_.groups;
            multiply(i % shape_.groups, rows * part / parts, rows * (part + 1) / parts, local);
          }
        });
  }

 private:
  /// Copies the part of the images that the windows cover, with zeros where that lies outside them.
  const float* pad(const float* images, Workspace& workspace) const {
    auto* padded = workspace.scratch<float>(checked_multiply(shape_.batch, image_stride_));
    const int64_t last = rank_ - 1;
    const int64_t channels = shape_.input_channels;
    const int64_t length = span_[last] * channels;
    if (length == 0) return padded;
    const int64_t before = std::clamp<int64_t>(-origin_[last], 0, span_[last]) * channels;
    const int64_t after =
        std::clamp(shape_.window[last].input - origin_[last], before / channels, span_[last]) * channels;
    // By pixels, since a signal is one long line.
    workspace.parallel_ranges(
        shape_.batch * image_stride_ / channels, channels / 2 + 1, [&](int64_t begin, int64_t end) {
          for (int64_t line = begin / span_[last]; line * span_[last] < end; ++line) {
            int64_t rest = line;
            int64_t source = origin_[last];
            int64_t stride = shape_.window[last].input;
            bool inside = true;
            for (int64_t i = last; i-- > 0; stride *= shape_.window[i].input) {
              const int64_t position = rest % span_[i] + origin_[i];
              inside = inside && position >= 0 && position < shape_.window[i].input;
              source += inside ? position * stride : 0;
              rest /= span_[i];
            }
            const int64_t first = std::max<int64_t>(begin * channels - line * length, 0);
            const int64_t limit = std::min(end * channels - line * length, length);
            const int64_t copy_first = inside ? std::clamp(before, first, limit) : limit;
            const int64_t copy_end = std::clamp(after, copy_first, limit);
            float* to = padded + line * length;
            std::fill(to + first, to + copy_first, 0.0F);
            if (copy_end > copy_first)
              std::copy_n(images + ((source + rest * stride) * channels + copy_first), copy_end - copy_first,
                          to + copy_first);
            std::fill(to + copy_end, to + limit, 0.0F);
          }
        });
    return padded;
  }

  /// A segment for each tap; or for each line of taps, where those are adjacent in memory.
  std::span<const int64_t> segment_offsets(Workspace& workspace) const {
    const bool joins_lines = shape_.groups == 1 && shape_.window.back().dilation == 1;
    const int64_t axes = joins_lines ? rank_ - 1 : rank_;
    int64_t count = 1;
    for (int64_t i = 0; i < axes; ++i) count *= shape_.window[i].kernel;
    auto* offsets = workspace.scratch<int64_t>(count);
    for (int64_t segment = 0; segment < count; ++segment) {
      offsets[segment] = 0;
      for (int64_t i = axes, rest = segment; i-- > 0; rest /= shape_.window[i].kernel) {
        offsets[segment] += rest % shape_.window[i].kernel * shape_.window[i].dilation * strides_[i];
      }
    }
    return {offsets, static_cast<size_t>(count)};
  }

  void locate_rows(const float* images, int64_t first, int64_t count, const float** starts) const {
    const int64_t last = rank_ - 1;
    const int64_t step = shape_.window[last].stride * strides_[last];
    for (int64_t done = 0; done < count;) {
      int64_t rest = first + done;
      const int64_t run =
          std::min(shape_.window[last].output - rest % shape_.window[last].output, count - done);
      int64_t offset = 0;
      for (int64_t i = rank_; i-- > 0; rest /= shape_.window[i].output)
        offset += rest % shape_.window[i].output * shape_.window[i].stride * strides_[i];
      for (int64_t i = 0; i < run; ++i) starts[done++] = images + rest * image_stride_ + offset + i * step;
    }
  }

  const ConvShape& shape_;
  int64_t rank_;
  /// The box of the image that the windows cover.
  PerAxis origin_;
  PerAxis span_;
  bool needs_padding_ = false;
  /// Of the image that is read, which is the padded copy if there is one.
  PerAxis strides_;
  int64_t image_stride_;
};

/// Cuts each image into `bands` along its first axis, so that a padded copy is read from the cache.
void convolve_in_bands(const ConvShape& shape, int64_t bands, const float* x, const float* packed, float* y,
                       const Epilogue& epilogue, Workspace& workspace) {
  const WindowAxis& down = shape.window[0];
  const int64_t input_row = shape.input_pixels() / shape.batch / down.input * shape.input_channels;
  const int64_t output_row = shape.output_pixels() / shape.batch / down.output * shape.output_channels;
  workspace.parallel_for(shape.batch * bands, [&](int64_t task, Workspace& local) {
    const int64_t image = task / bands;
    const int64_t first = down.output * (task % bands) / bands;
    const Band band(down, first, down.output * (task % bands + 1) / bands);
    ConvShape part = shape;
    part.batch = 1;
    part.window[0] = band.axis;
    const int64_t offset = (image * down.output + first) * output_row;
    DirectConv(part).run(x + (image * down.input + band.first_input) * input_row, packed, y + offset,
                         {epilogue.bias, epilogue.residual != nullptr ? epilogue.residual + offset : nullptr,
                          epilogue.activation},
                         local);
  });
}

void run_direct(const ConvShape& shape, const float* x, const float* packed, float* y,
                const Epilogue& epilogue, Workspace& workspace) {
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  };
  if (shape.groups == 1 && std::ranges::all_of(shape.window, is_pointwise)) {
    return gemm(shape.output_pixels(), x, shape.input_channels, group_weights(shape, packed, 0), y,
                shape.output_channels, epilogue, workspace);
  }
  if (share_of_taps_used(shape) < 1)
    return convolve_tapwise(shape, x, group_weights(shape, packed, 0), y, epilogue, workspace);
  // Each band reads all the weights, and copies again the rows that it shares with the next.
  constexpr int64_t kBandFloats = 48 << 10;
  constexpr int64_t kLeastBandPixels = 256;
  const DirectConv whole(shape);
  const WindowAxis& down = shape.window[0];
  const int64_t bands = std::min({whole.padded_size() / kBandFloats,
                                  product_of(shape.window, &WindowAxis::output) / kLeastBandPixels,
                                  down.output * down.stride / std::max(down.extent(), down.stride)});
  if (bands < 4 || shape.batch * bands < 4 * workspace.threads() || shape.input_pixels() == 0)
    return whole.run(x, packed, y, epilogue, workspace);
  convolve_in_bands(shape, bands, x, packed, y, epilogue, workspace);
}

}  // namespace

const ConvMethod kDirectConv{"direct filters", &direct_size, &pack_direct, &run_direct};

}  // namespace sardonyx::kernels
