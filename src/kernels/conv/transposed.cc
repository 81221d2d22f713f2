// Transposed convolution: one product gives what every input pixel adds at every tap, and each output pixel
// then sums the parts that land on it.

#include <memory>
#include <span>

#include "base/stop_checks.h"
#include "kernels/conv/conv.h"
#include "kernels/conv/volume.h"
#include "kernels/vector/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv/transposed.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// Sums a line of output pixels, for `channels` of their channels. The parts that land on pixel `i` are at
/// each of `line_offsets` plus each of `landing[i]`.
void sum_parts(const float* parts, std::span<const int64_t> line_offsets,
               const std::span<const int64_t>* landing, int64_t pixels, int64_t channels, const float* bias,
               float* y, int64_t y_stride) {
  for (int64_t pixel = 0; pixel < pixels; ++pixel, y += y_stride) {
    const std::span<const int64_t> own = landing[pixel];
    for_row(0, channels, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      Floats sum = bias != nullptr ? lanes.read(bias + i) : hn::Zero(kF32);
      for (const int64_t line : line_offsets) {
        for (const int64_t offset : own) sum = hn::Add(sum, lanes.read(parts + line + offset + i));
      }
      lanes.write(sum, y + i);
    });
  }
}

/// `parts[tap][channel] = x[channel] * weights[tap][channel]`: the product, when each group has one channel.
void scale_by_taps(const float* x, const float* weights, float* parts, int64_t taps, int64_t channels) {
  for (int64_t offset = 0; offset < taps * channels; offset += channels) {
    for_row(0, channels, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::Mul(lanes.read(x + i), lanes.read(weights + offset + i)), parts + offset + i);
    });
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

bool is_depthwise(const ConvShape& shape) {
  return shape.groups == shape.input_channels && shape.groups == shape.output_channels;
}
int64_t group_columns(const ConvShape& shape) { return shape.taps() * shape.group_outputs(); }
int64_t group_size(const ConvShape& shape) {
  return round_up(packed_size(shape.group_inputs(), group_columns(shape)), 16);
}

int64_t transposed_size(const ConvShape& shape) {
  return is_depthwise(shape) ? shape.taps() * shape.groups
                             : checked_multiply(shape.groups, group_size(shape));
}

void pack_transposed(const ConvShape& shape, const float* weights, float* packed, Workspace& workspace) {
  const int64_t taps = shape.taps();
  if (is_depthwise(shape)) {
    return StridedCopy(sizeof(float), {{shape.groups, taps}}, {{taps, 1}}, {{1, shape.groups}})
        .run(weights, packed, workspace);
  }
  const ScratchScope scope(workspace);
  const int64_t depth = shape.group_inputs();
  const int64_t columns = group_columns(shape);
  auto* reordered = workspace.scratch<float>(depth * columns);
  StopChecks checks(workspace);
  for (int64_t group = 0; group < shape.groups; ++group) {
    for (int64_t row = 0; row < depth; ++row) {
      checks.count(4 * columns);
      for (int64_t channel = 0; channel < columns / taps; ++channel) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          std::memcpy(reordered + row * columns + tap * (columns / taps) + channel,
                      static_cast<const void*>(weights++), sizeof(float));
        }
      }
    }
    pack_matrix({reordered, columns}, depth, columns, packed + group * group_size(shape), workspace);
  }
}

/// Laid out as `[input pixel][group][tap][channel]`; a depthwise convolution counts as one group.
const float* multiply_parts(const ConvShape& shape, const float* x, const float* packed,
                            Workspace& workspace) {
  const int64_t pixels = shape.output_pixels();
  const int64_t pixel_stride = shape.taps() * shape.output_channels;
  auto* parts = workspace.scratch<float>(checked_multiply(pixels, pixel_stride));
  if (is_depthwise(shape)) {
    workspace.parallel_ranges(pixels, 2 * pixel_stride + 10, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        SARDONYX_DISPATCH(scale_by_taps)(x + i * shape.groups, packed, parts + i * pixel_stride, shape.taps(),
                                         shape.groups);
      }
    });
    return parts;
  }
  const int64_t depth = shape.group_inputs();
  const int64_t columns = group_columns(shape);
  const auto multiply_groups = [&](int64_t begin, int64_t end, Workspace& local) {
    for (int64_t group = begin; group < end; ++group) {
      gemm(pixels, x + group * depth, shape.input_channels,
           {packed + group * group_size(shape), depth, columns, depth * panel_width()},
           parts + group * columns, pixel_stride, {}, local);
    }
  };
  const int64_t group_cost = pixels * (depth + 8) * ceil_div(columns, 16) + 100;
  if (shape.groups > 1 && shape.groups >= workspace.task_count(static_cast<double>(group_cost))) {
    workspace.parallel_ranges(shape.groups, group_cost, multiply_groups);
  } else {
    multiply_groups(0, shape.groups, workspace);
  }
  return parts;
}

/// Extends each of `count` offsets by each tap of `axis` that lands on `position`, and returns how many that
/// makes.
int64_t extend_offsets(const WindowAxis& axis, int64_t position, int64_t pixel_stride, int64_t tap_stride,
                       const int64_t* offsets, int64_t count, int64_t* extended) {
  int64_t made = 0;
  const int64_t target = position + axis.pad_before;
  if (target < 0) return made;
  // From the last input pixel whose window starts at or before the position, backwards.
  for (int64_t pixel = std::min(target / axis.stride, axis.output - 1); pixel >= 0; --pixel) {
    const int64_t distance = target - pixel * axis.stride;
    if (distance >= axis.extent()) break;
    if (axis.dilation > 1 && distance % axis.dilation != 0) continue;
    const int64_t tap = axis.dilation > 1 ? distance / axis.dilation : distance;
    for (int64_t i = 0; i < count; ++i)
      extended[made++] = offsets[i] + pixel * pixel_stride + tap * tap_stride;
  }
  return made;
}

void convolve_whole(const ConvShape& shape, const float* x, const float* packed, float* y,
                    const Epilogue& epilogue, Workspace& workspace) {
  const ScratchScope scope(workspace);
  const float* parts = multiply_parts(shape, x, packed, workspace);
  const int64_t taps = shape.taps();
  const int64_t groups = is_depthwise(shape) ? 1 : shape.groups;
  const int64_t channels = shape.output_channels / groups;
  const WindowAxis& across = shape.window.back();
  const int64_t pixel_stride = taps * shape.output_channels;

  // What lands on each position of a line is the same for every line.
  const int64_t most_landing =
      std::min({ceil_div(across.extent(), across.stride), across.kernel, across.output});
  auto* offsets = workspace.scratch<int64_t>(checked_multiply(across.input, most_landing));
  auto* landing = workspace.scratch<std::span<const int64_t>>(across.input);
  workspace.parallel_ranges(across.input, 20 + 4 * most_landing, [&](int64_t begin, int64_t end) {
    constexpr int64_t kNoOffset = 0;
    for (int64_t i = begin; i < end; ++i) {
      int64_t* own = offsets + i * most_landing;
      std::construct_at(landing + i, own,
                        extend_offsets(across, i, pixel_stride, channels, &kNoOffset, 1, own));
    }
  });

  const int64_t parts_per_pixel = shape.output_pixels() * taps / std::max<int64_t>(shape.input_pixels(), 1);
  const int64_t pixel_cost = (shape.output_channels + 8) * (1 + parts_per_pixel / 4);
  workspace.parallel_ranges(
      shape.input_pixels(), pixel_cost, [&](int64_t begin, int64_t end, Workspace& local) {
        auto* of_line = local.scratch<int64_t>(taps);
        auto* extended = local.scratch<int64_t>(taps);
        for (int64_t pixel = begin, length = 0; pixel < end; pixel += length) {
          int64_t count = 1;
          of_line[0] = 0;
          int64_t rest = pixel / across.input;
          int64_t line_stride = pixel_stride * across.output;
          int64_t tap_stride = channels * across.kernel;
          for (auto axis = shape.window.rbegin() + 1; axis != shape.window.rend(); ++axis) {
            count =
                extend_offsets(*axis, rest % axis->input, line_stride, tap_stride, of_line, count, extended);
            std::swap(of_line, extended);
            rest /= axis->input;
            line_stride *= axis->output;
            tap_stride *= axis->kernel;
          }
          length = std::min(across.input - pixel % across.input, end - pixel);
          float* line = y + pixel * shape.output_channels;
          for (int64_t channel = 0; channel < shape.output_channels; channel += channels) {
            SARDONYX_DISPATCH(sum_parts)(parts + rest * line_stride + channel * taps,
                                         {of_line, static_cast<size_t>(count)},
                                         landing + pixel % across.input, length, channels,
                                         epilogue.bias != nullptr ? epilogue.bias + channel : nullptr,
                                         line + channel, shape.output_channels);
          }
          activate(epilogue.activation, line, line, length * shape.output_channels);
        }
      });
}

/// Cuts each image into bands along its first axis, so that the parts are summed from the cache.
void run_transposed(const ConvShape& shape, const float* x, const float* packed, float* y,
                    const Epilogue& epilogue, Workspace& workspace) {
  // Each band reads all the weights, and multiplies again the rows that it shares with the next.
  constexpr int64_t kBandFloats = 48 << 10;
  constexpr int64_t kLeastBandPixels = 192;
  constexpr int64_t kRowsPerSharedRow = 16;
  const WindowAxis& down = shape.window[0];
  const int64_t pixels = product_of(shape.window, &WindowAxis::output);
  const int64_t shared_rows = (down.extent() - 1) / down.stride;
  const int64_t bands = std::min(
      {checked_multiply(pixels, shape.taps() * shape.output_channels) / kBandFloats,
       pixels / kLeastBandPixels, down.output / std::max<int64_t>(kRowsPerSharedRow * shared_rows, 1)});
  if (bands < 2 || shape.batch * bands < 2 * workspace.threads() || shape.input_pixels() == 0)
    return convolve_whole(shape, x, packed, y, epilogue, workspace);
  const int64_t x_row = pixels / down.output * shape.input_channels;
  const int64_t y_row = shape.input_pixels() / shape.batch / down.input * shape.output_channels;
  const auto start_of = [&](int64_t band) {
    if (band == bands) return down.input;
    return std::clamp<int64_t>(down.output * band / bands * down.stride - down.pad_before, 0, down.input);
  };
  workspace.parallel_for(shape.batch * bands, [&](int64_t task, Workspace& local) {
    const int64_t image = task / bands;
    const int64_t first = start_of(task % bands);
    const int64_t count = start_of(task % bands + 1) - first;
    if (count == 0) return;
    // The rows whose windows end in the band or later, and start before its end.
    const int64_t overhang = down.extent() - 1;
    const Inside rows(overhang - down.pad_before - first, down.stride, down.output, count + overhang);
    ConvShape part = shape;
    part.batch = 1;
    part.window[0].input = count;
    part.window[0].output = rows.count();
    part.window[0].pad_before = first + down.pad_before - rows.first * down.stride;
    convolve_whole(part, x + (image * down.output + rows.first) * x_row, packed,
                   y + (image * down.input + first) * y_row, epilogue, local);
  });
}

}  // namespace

const ConvMethod kTransposedConv{"transposed filters", &transposed_size, &pack_transposed, &run_transposed};

}  // namespace sardonyx::kernels
#endif
