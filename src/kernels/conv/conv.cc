// The cost model that picks a method. It counts cycles of a core with two multiply-add units.

#include "kernels/conv/conv.h"

#include <algorithm>
#include <utility>

#include "kernels/conv/tapwise.h"
#include "kernels/conv/volume.h"
#include "kernels/conv/winograd.h"

namespace sardonyx::kernels {
namespace {

constexpr double kWeightsFromMemoryPerCycle = 1.25;
// For each element.
constexpr double kCopyCycles = 0.3;
constexpr double kTranspositionCycles = 0.5;
constexpr double kScalarCopyCycles = 1.2;

constexpr double real(int64_t count) { return static_cast<double>(count); }

/// What the methods' costs are made of.
struct Sizes {
  explicit Sizes(const ConvShape& shape)
      : lanes(real(vector_lanes())),
        groups(real(shape.groups)),
        inputs(real(shape.group_inputs())),
        outputs(real(shape.group_outputs())),
        taps(real(shape.taps())),
        input_pixels(real(shape.input_pixels())),
        output_pixels(real(shape.output_pixels())) {}

  double lanes;
  double groups;
  /// Of one group.
  double inputs;
  double outputs;
  double taps;
  double input_pixels;
  double output_pixels;
};

double vectors_in(int64_t count) { return real(ceil_div(count, vector_lanes())); }

/// One step down the depth of a product, for one row. A tile of one vector waits for its own sums.
double step_cycles(int64_t columns) { return std::max(vectors_in(columns) / 2, 0.7); }

/// What a method that needs channels-last tensors costs besides.
double layout_cycles(const ConvShape& shape, double x_pixels, double y_pixels) {
  const auto cycles = [](double pixels, int64_t channels) {
    // A copy that outgrows the level-2 cache is written out and read back.
    constexpr double kCachedFloats = 128 << 10;
    const double floats = channels > 1 ? pixels * real(channels) : 0;
    return floats * kTranspositionCycles * (floats > kCachedFloats ? 2 : 1);
  };
  return shape.channels_first
             ? cycles(x_pixels, shape.input_channels) + cycles(y_pixels, shape.output_channels)
             : 0;
}

/// Products whose weights, `depth` rows of them for each group, stream from memory meanwhile.
double product_cycles(const ConvShape& shape, double depth, double rows) {
  const int64_t columns = shape.group_outputs();
  return real(shape.groups) * depth *
         std::max(rows * step_cycles(columns), real(columns) / kWeightsFromMemoryPerCycle);
}

double direct_cycles(const ConvShape& shape, const Sizes& sizes) {
  // Each group passes over the image again, a tap at a time.
  const double row_cycles = shape.groups > 1 ? 8 + 1.5 * sizes.taps : 8;
  return product_cycles(shape, sizes.taps * sizes.inputs * share_of_taps_used(shape), sizes.output_pixels) +
         sizes.groups * sizes.output_pixels * row_cycles;
}

bool suits_depthwise(const ConvShape& shape) {
  const int64_t inputs = shape.group_inputs();
  return vector_lanes() % inputs == 0 && shape.group_outputs() % inputs == 0 && shape.groups > 1;
}

double depthwise_cycles(const ConvShape& shape, const Sizes& sizes) {
  const bool has_rest = shape.output_channels % vector_lanes() != 0;
  const double vectors = vectors_in(shape.output_channels) + (has_rest ? 1 : 0);
  // Without runs of adjacent taps, each multiply-add has a load of its own.
  const auto [through, down, across] = squeezed(shape.window);
  const WindowAxis& along = across.kernel == 1 && down.kernel >= 5 ? down : across;
  const bool has_runs =
      along.stride <= 2 && (along.kernel % 3 == 0 || along.kernel % 5 == 0 || along.kernel % 7 == 0);
  const double repeated = sizes.outputs > sizes.inputs ? sizes.input_pixels * real(shape.output_channels) : 0;
  return sizes.output_pixels *
             (vectors * ((has_runs ? 0.65 : 1.3) * sizes.taps * sizes.inputs + 2) + sizes.taps) +
         repeated * kScalarCopyCycles;
}

/// Sums of `depth` terms in all, for each of `pixels` in rows of `width`, from `filters` at a time.
double plane_sum_cycles(double pixels, int64_t width, double depth, int64_t filters) {
  // Only three filters at a time hide the misaligned loads.
  const double term_cycles = filters < 3 || filters == 4 ? 0.9 : 0.65;
  return pixels / real(width) * vectors_in(width) * depth * term_cycles;
}

/// Moving `pixels` of `channels` between an image and planes, in rows of `width` that have `phases`.
double plane_copy_cycles(const ConvShape& shape, double pixels, int64_t channels, int64_t width,
                         int64_t phases) {
  constexpr double kRowCycles = 12;
  const bool transposes = phases > 1 || (!shape.channels_first && channels > 1);
  return pixels * real(channels) *
         (kCopyCycles + (transposes ? kTranspositionCycles : 0) +
          kRowCycles * real(phases) / real(std::max<int64_t>(width, 1)));
}

double planar_cycles(const ConvShape& shape, const Sizes& sizes) {
  const auto [through, down, across] = squeezed(shape.window);
  // Each slice of outputs copies all the slices that it reads.
  const double copied = sizes.input_pixels * real(through.kernel) / real(through.stride);
  return plane_sum_cycles(sizes.output_pixels, across.output,
                          real(shape.output_channels) * (sizes.inputs * sizes.taps + 2),
                          shape.group_outputs()) +
         plane_copy_cycles(shape, copied, shape.input_channels, across.input, across.stride) +
         plane_copy_cycles(shape, sizes.output_pixels, shape.output_channels, across.output, 1);
}

/// Winograd's weights are larger than the filters. A layer gets some room for free; beyond it, the price of a
/// float rises with their number, so that only a large saving of time buys hundreds of megabytes.
double memory_cycles(double extra_floats) {
  constexpr double kFreeFloats = 2 << 20;
  // Narrow vectors make every cycle count larger, but no saving a larger share.
  const double slowdown = std::max(8 / real(vector_lanes()), 1.0);
  return std::max(extra_floats - kFreeFloats, 0.0) * extra_floats / kFreeFloats * slowdown;
}

double winograd_cycles(const ConvShape& shape, const Sizes& sizes, const WinogradOption& option) {
  /// For each vector of a transformed tile, going in or coming out; and for finding its pixel.
  constexpr double kTransformCycles = 4;
  constexpr double kPointerCycles = 3;
  constexpr double kCallCycles = 200;
  const double points = real(option.points);
  const double parts = real(option.parts);
  const double depth = points * parts * sizes.inputs;
  const double point_cycles =
      (parts * sizes.inputs + sizes.outputs) / sizes.lanes * kTransformCycles + (parts + 1) * kPointerCycles;
  return product_cycles(shape, depth, real(option.tiles)) +
         sizes.groups * points * (real(option.tiles) * point_cycles + kCallCycles) +
         memory_cycles((depth - sizes.taps * sizes.inputs) * real(shape.output_channels));
}

bool is_empty(const ConvShape& shape) {
  return shape.input_channels == 0 || shape.output_channels == 0 || shape.taps() == 0 ||
         shape.output_pixels() == 0;
}

/// With more filters than this for each group, in channels-last tensors, a product is as fast at any size.
bool may_suit_planes(const ConvShape& shape) {
  constexpr int64_t kShallow = 32;
  return shape.group_outputs() < vector_lanes() ||
         (shape.channels_first && shape.group_inputs() * shape.taps() <= kShallow);
}

/// Planes are copies of all that a box's windows span, which must not be mostly the gaps between taps.
bool has_compact_windows(const ConvShape& shape, const Sizes& sizes) {
  constexpr double kSmallCopy = 16 << 10;
  const auto [through, down, across] = squeezed(shape.window);
  const double spanned =
      real(through.kernel) * real(std::max(down.extent(), down.stride)) * real(across.extent());
  const double channels = shape.channels_first ? sizes.inputs : real(shape.input_channels);
  return spanned <= 4 * sizes.taps || spanned * channels <= kSmallCopy;
}

}  // namespace

ConvShape typical_shape(ConvShape outputs_only) {
  ConvShape shape = std::move(outputs_only);
  constexpr int64_t kLongestSide = 1 << 16;
  shape.batch = std::min<int64_t>(shape.batch, 1 << 10);
  for (WindowAxis& axis : shape.window) {
    axis.output = std::min(axis.output, kLongestSide);
    const int64_t covered = (axis.output - 1) * axis.stride + axis.extent();
    axis.input = std::clamp<int64_t>(covered - axis.pad_before - axis.pad_after, 1, 2 * kLongestSide);
  }
  return shape;
}

const ConvMethod& choose_conv_method(const ConvShape& typical, bool may_use_winograd) {
  if (!fits_volume(typical.window) || is_empty(typical)) return kDirectConv;
  const Sizes sizes(typical);
  const ConvMethod* best = &kDirectConv;
  double least = direct_cycles(typical, sizes);
  const auto consider = [&](const ConvMethod& method, double cycles) {
    if (cycles >= least) return;
    least = cycles;
    best = &method;
  };
  if (suits_depthwise(typical)) consider(kDepthwiseConv, depthwise_cycles(typical, sizes));
  if (may_use_winograd) {
    // It rounds more, and some tiles are done again, so it must be clearly faster.
    constexpr double kLeastGain = 1.15;
    for (const WinogradOption& option : winograd_options(typical))
      consider(*option.method, kLeastGain * winograd_cycles(typical, sizes, option));
  }
  if (may_suit_planes(typical) && has_compact_windows(typical, sizes)) {
    consider(kPlanarConv,
             planar_cycles(typical, sizes) - layout_cycles(typical, sizes.input_pixels, sizes.output_pixels));
  }
  return *best;
}

const ConvMethod& choose_transposed_method(const ConvShape& typical) {
  const auto suits_planes = [](const WindowAxis& axis) { return axis.dilation == 1 && axis.stride <= 1024; };
  if (!fits_volume(typical.window) || is_empty(typical) ||
      !std::ranges::all_of(typical.window, suits_planes) || !may_suit_planes(typical)) {
    return kTransposedConv;
  }
  // Planes are written one by one, which would pass over the lines of a channels-last result too often.
  if (!typical.channels_first && typical.output_channels >= vector_lanes()) return kTransposedConv;
  const Sizes sizes(typical);
  const double x_pixels = sizes.output_pixels;
  const double y_pixels = sizes.input_pixels;
  const bool is_depthwise = sizes.inputs == 1 && sizes.outputs == 1;
  const double part_vectors =
      is_depthwise ? vectors_in(typical.groups) : sizes.groups * vectors_in(typical.group_outputs());
  const double products =
      is_depthwise ? 1.5 * part_vectors * sizes.taps
                   : sizes.groups * sizes.inputs * step_cycles(typical.taps() * typical.group_outputs());
  const double by_parts = x_pixels * (products + 2 * part_vectors * sizes.taps) +
                          y_pixels * (8 * part_vectors + 10) + layout_cycles(typical, x_pixels, y_pixels);
  const WindowAxis across = squeezed(typical.window)[2];
  const double by_planes =
      plane_sum_cycles(x_pixels, across.output, real(typical.output_channels) * sizes.inputs * sizes.taps,
                       across.stride) +
      plane_copy_cycles(typical, x_pixels, typical.input_channels, across.output, 1) +
      plane_copy_cycles(typical, y_pixels, typical.output_channels, across.input, across.stride) +
      y_pixels * real(typical.output_channels) * kScalarCopyCycles / 2;
  return by_planes < by_parts ? kPlanarTransposedConv : kTransposedConv;
}

}  // namespace sardonyx::kernels
