#include "ops/image/point_samples.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {
namespace {

constexpr int kMostSpatialAxes = 3;

void grid_sample(const Step& step) {
  const GridSampling sampling(step.attributes());
  const DeviceTensor x = step.input(0);
  const DeviceTensor y = step.output();
  const int64_t axes = std::ssize(x.shape) - 2;
  const int64_t points = product(y.shape, 2, y.shape.size());
  const int64_t threads = y.shape[0] * ceil_div(y.shape[1], code::kSampledChannels) * points;
  const int64_t most_taps = int64_t{1} << 2 * axes;  // Those of the cubic mode.
  Words parameters;
  for (int i = 0; i < kMostSpatialAxes; ++i) parameters.append({i < axes ? x.shape.rbegin()[i] : 1});
  parameters.append({threads, points, y.shape[1], sampling.aligns_corners});
  step.dispatch({shaders::grid_sample,
                 {axes, sampling.mode, sampling.beyond},
                 parameters,
                 {x.buffer, step.input(1).buffer},
                 {y.buffer},
                 groups_for(threads),
                 most_taps});
}

Objection object_to_grid_sample(const Node& node) {
  const int rank = std::max(node.inputs[0]->type.rank(), node.inputs[1]->type.rank());
  if (rank < 0) return "the rank of its image is not known at load";
  if (rank - 2 > kMostSpatialAxes) return format("its shader takes up to {} spatial axes", kMostSpatialAxes);
  return unless_floats(node);
}

constexpr Operator kOperators[] = {{"GridSample", grid_sample, object_to_grid_sample}};

}  // namespace

std::span<const Operator> sampling_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
