// Convolution as one matrix product for each group. An output pixel's row is read in segments from the image,
// which is copied only to pad it.

#include <algorithm>
#include <array>

#include "kernels/conv.h"
#include "kernels/gemm_rows.h"

namespace sardonyx::kernels {
namespace {

// Tensors have at most 32 axes.
using PerAxis = std::array<int64_t, 32>;

int64_t group_depth(const ConvShape& shape) { return shape.taps() * (shape.input_channels / shape.groups); }
int64_t group_size(const ConvShape& shape) {
  return round_up(packed_size(group_depth(shape), shape.output_channels / shape.groups), 16);
}
int64_t direct_size(const ConvShape& shape) { return checked_multiply(shape.groups, group_size(shape)); }

/// The weights' depth runs over channels, then taps; an image's over taps, then channels.
void pack_direct(const ConvShape& shape, const float* weights, float* packed, Workspace& workspace) {
  const int64_t taps = shape.taps();
  const int64_t depth = group_depth(shape);
  const int64_t channels = depth / taps;
  const int64_t columns = shape.output_channels / shape.groups;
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

/// A run of outputs along the first axis, and the taps on that axis that reach the image from any of them.
struct Band {
  int64_t first_output;
  int64_t outputs;
  int64_t first_tap;
  int64_t taps;
};

class DirectConv {
 public:
  DirectConv(const ConvShape& shape, const Band& band, int64_t first_image, int64_t images)
      : shape_(shape),
        rank_(std::ssize(shape.window)),
        band_(band),
        first_image_(first_image),
        images_(images) {
    for (int64_t i = 0; i < rank_; ++i) {
      const WindowAxis& axis = shape.window[i];
      outputs_[i] = i == 0 ? band.outputs : axis.output;
      taps_[i] = i == 0 ? band.taps : axis.kernel;
      origin_[i] =
          (i == 0 ? band.first_output * axis.stride + band.first_tap * axis.dilation : 0) - axis.pad_before;
      span_[i] = (outputs_[i] - 1) * axis.stride + (taps_[i] - 1) * axis.dilation + 1;
      needs_padding_ = needs_padding_ || origin_[i] < 0 || origin_[i] + span_[i] > axis.input;
    }
    image_stride_ = shape.input_channels;
    for (int64_t i = rank_; i-- > 0;) {
      strides_[i] = image_stride_;
      image_stride_ = checked_multiply(image_stride_, needs_padding_ ? span_[i] : shape.window[i].input);
    }
  }

  void run(const float* x, const float* packed, float* y, const Epilogue& epilogue,
           Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const float* images =
        x + first_image_ * product_of(shape_.window, &WindowAxis::input) * shape_.input_channels;
    if (needs_padding_) {
      images = pad(images, workspace);
    } else {
      for (int64_t i = 0; i < rank_; ++i) images += origin_[i] * strides_[i];
    }
    const std::span<const int64_t> offsets = segment_offsets(workspace);
    const int64_t line = product_of(shape_.window, &WindowAxis::output) / shape_.window[0].output;
    const int64_t rows = images_ * band_.outputs * line;
    const int64_t columns = shape_.output_channels / shape_.groups;
    const int64_t depth = group_depth(shape_);
    const int64_t tap_depth = depth / shape_.window[0].kernel;
    const int64_t first_pixel = (first_image_ * shape_.window[0].output + band_.first_output) * line;

    const auto run_groups = [&](int64_t begin, int64_t end, Workspace& local) {
      for (int64_t group = begin; group < end; ++group) {
        const float* channels = images + group * (shape_.input_channels / shape_.groups);
        const auto locate = [&](int64_t first, int64_t count, const float** starts) {
          locate_rows(channels, first, count, starts);
        };
        const PackedMatrix weights{packed + group * group_size(shape_), depth, columns,
                                   depth * panel_width()};
        const int64_t offset = first_pixel * shape_.output_channels + group * columns;
        gemm({rows, locate, offsets},
             weights.depth_range(band_.first_tap * tap_depth, band_.taps * tap_depth), y + offset,
             shape_.output_channels,
             {epilogue.bias != nullptr ? epilogue.bias + group * columns : nullptr,
              epilogue.residual != nullptr ? epilogue.residual + offset : nullptr, epilogue.activation},
             local);
      }
    };
    if (shape_.groups < 2 * workspace.threads()) return run_groups(0, shape_.groups, workspace);
    workspace.parallel_ranges(shape_.groups, rows * depth * ceil_div(columns, 16) + 100, run_groups);
  }

 private:
  /// Copies the part of the images that the windows cover, with zeros where that lies outside them.
  const float* pad(const float* images, Workspace& workspace) const {
    auto* padded = workspace.scratch<float>(checked_multiply(images_, image_stride_));
    const int64_t last = rank_ - 1;
    const int64_t channels = shape_.input_channels;
    const int64_t length = span_[last] * channels;
    if (length == 0) return padded;
    const int64_t before = std::clamp<int64_t>(-origin_[last], 0, span_[last]) * channels;
    const int64_t after =
        std::clamp(shape_.window[last].input - origin_[last], before / channels, span_[last]) * channels;
    workspace.parallel_ranges(
        images_ * image_stride_ / length, length / 2 + 30, [&](int64_t begin, int64_t end) {
          for (int64_t line = begin; line < end; ++line) {
            int64_t rest = line;
            int64_t source = origin_[last];
            int64_t stride = shape_.window[last].input;
            bool inside = after > before;
            for (int64_t i = last; i-- > 0; stride *= shape_.window[i].input) {
              const int64_t position = rest % span_[i] + origin_[i];
              inside = inside && position >= 0 && position < shape_.window[i].input;
              source += inside ? position * stride : 0;
              rest /= span_[i];
            }
            float* to = padded + line * length;
            std::fill_n(to, inside ? before : length, 0.0F);
            if (!inside) continue;
            std::copy_n(images + ((source + rest * stride) * channels + before), after - before, to + before);
            std::fill(to + after, to + length, 0.0F);
          }
        });
    return padded;
  }

  /// A segment for each tap; or for each line of taps, where those are adjacent in memory.
  std::span<const int64_t> segment_offsets(Workspace& workspace) const {
    const bool joins_lines = shape_.groups == 1 && shape_.window.back().dilation == 1;
    const int64_t axes = joins_lines ? rank_ - 1 : rank_;
    int64_t count = 1;
    for (int64_t i = 0; i < axes; ++i) count *= taps_[i];
    auto* offsets = workspace.scratch<int64_t>(count);
    for (int64_t segment = 0; segment < count; ++segment) {
      offsets[segment] = 0;
      for (int64_t i = axes, rest = segment; i-- > 0; rest /= taps_[i]) {
        offsets[segment] += rest % taps_[i] * shape_.window[i].dilation * strides_[i];
      }
    }
    return {offsets, static_cast<size_t>(count)};
  }

  void locate_rows(const float* images, int64_t first, int64_t count, const float** starts) const {
    const int64_t last = rank_ - 1;
    const int64_t step = shape_.window[last].stride * strides_[last];
    for (int64_t done = 0; done < count;) {
      int64_t rest = first + done;
      const int64_t run = std::min(outputs_[last] - rest % outputs_[last], count - done);
      int64_t offset = 0;
      for (int64_t i = rank_; i-- > 0; rest /= outputs_[i])
        offset += rest % outputs_[i] * shape_.window[i].stride * strides_[i];
      for (int64_t i = 0; i < run; ++i) starts[done++] = images + rest * image_stride_ + offset + i * step;
    }
  }

  const ConvShape& shape_;
  int64_t rank_;
  Band band_;
  int64_t first_image_;
  int64_t images_;
  PerAxis outputs_;
  PerAxis taps_;
  /// The box of the image that the windows cover.
  PerAxis origin_;
  PerAxis span_;
  bool needs_padding_ = false;
  /// Of the image that is read, which is the padded copy if there is one.
  PerAxis strides_;
  int64_t image_stride_;
};

Band band_of(const WindowAxis& axis, int64_t first_output, int64_t outputs) {
  const int64_t lowest = first_output * axis.stride - axis.pad_before;
  const int64_t highest = lowest + (outputs - 1) * axis.stride;
  const int64_t first_tap =
      std::min(ceil_div(std::max<int64_t>(-highest, 0), axis.dilation), axis.kernel - 1);
  const int64_t end_tap = std::clamp(ceil_div(std::max<int64_t>(axis.input - lowest, 0), axis.dilation),
                                     first_tap + 1, axis.kernel);
  return {first_output, outputs, first_tap, end_tap - first_tap};
}

/// Taps that see only padding are skipped. That pays on very short signals, and with wide dilations, where
/// the outputs are cut into bands for it.
void run_direct(const ConvShape& shape, const float* x, const float* packed, float* y,
                const Epilogue& epilogue, Workspace& workspace) {
  constexpr int64_t kLeastBandPixels = 192;
  const WindowAxis& axis = shape.window[0];
  const int64_t line = product_of(shape.window, &WindowAxis::output) / axis.output;
  const bool has_bands = axis.kernel > 1 && axis.dilation > 1 &&
                         axis.dilation / axis.stride * line >= kLeastBandPixels && line > 1;
  if (!has_bands)
    return DirectConv(shape, band_of(axis, 0, axis.output), 0, shape.batch)
        .run(x, packed, y, epilogue, workspace);

  for (int64_t first = 0; first < axis.output;) {
    Band band = band_of(axis, first, 1);
    for (; first + band.outputs < axis.output; ++band.outputs) {
      const Band next = band_of(axis, first + band.outputs, 1);
      if (next.first_tap != band.first_tap || next.taps != band.taps) break;
    }
    for (int64_t image = 0; image < shape.batch; ++image)
      DirectConv(shape, band, image, 1).run(x, packed, y, epilogue, workspace);
    first += band.outputs;
  }
}

}  // namespace

const ConvMethod kDirectConv{&direct_size, &pack_direct, &run_direct};

}  // namespace sardonyx::kernels
