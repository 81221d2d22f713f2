#include "kernels/conv/conv.h"

#include <algorithm>

#include "kernels/conv/winograd.h"

namespace sardonyx::kernels {
namespace {

// The model is in cycles of a core with two 8-lane multiply-add units.
constexpr double kMultiplyAddsPerCycle = 16;
constexpr double kWeightsFromMemoryPerCycle = 1.25;
/// For each element of a transformed tile, going in or coming out.
constexpr double kTransformCycles = 0.5;
/// Winograd's weights are larger, so it must be clearly faster to be worth their memory.
constexpr double kLeastGain = 1.15;

/// `products` matrix products of `rows` rows each, whose weights stream from memory meanwhile.
double product_cycles(const ConvShape& shape, int64_t products, double rows) {
  const double weights =
      static_cast<double>(products * shape.input_channels) * static_cast<double>(shape.output_channels);
  return weights * std::max(rows / kMultiplyAddsPerCycle, 1 / kWeightsFromMemoryPerCycle);
}

}  // namespace

const ConvMethod& choose_conv_method(const ConvShape& typical, bool may_use_winograd) {
  if (typical.groups == typical.input_channels && typical.groups == typical.output_channels &&
      typical.window.size() <= 2) {
    return kDepthwiseConv;
  }
  const ConvMethod* best = &kDirectConv;
  if (!may_use_winograd) return *best;
  double least_cycles =
      product_cycles(typical, typical.taps(), static_cast<double>(typical.output_pixels())) / kLeastGain;
  for (const WinogradOption& option : winograd_options(typical)) {
    const auto tiles = static_cast<double>(option.tiles);
    const auto elements =
        static_cast<double>(option.points * (typical.input_channels + typical.output_channels));
    const double cycles = product_cycles(typical, option.points, tiles) + tiles * elements * kTransformCycles;
    if (cycles < least_cycles) {
      least_cycles = cycles;
      best = option.method;
    }
  }
  return *best;
}

}  // namespace sardonyx::kernels
