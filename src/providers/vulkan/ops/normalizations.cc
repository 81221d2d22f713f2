#include <algorithm>

#include "ops/reduction/slicing.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/slices.h"

namespace sardonyx::vulkan {
namespace {

float epsilon_of(const Step& step) { return step.attributes().real("epsilon", 1e-5F); }

template <bool kLogarithm>
void softmax(const Step& step) {
  const DeviceTensor x = step.input(0);
  Dispatch dispatch = over_slices(step, shaders::softmax, SoftmaxLike(step.attributes()).slices(x.shape), 3,
                                  x, step.output());
  dispatch.parameters.append({kLogarithm});
  step.dispatch(std::move(dispatch));
}

/// As the parameters of shaders/normalize.comp.
struct Normalization {
  kernels::Slices slices;
  bool centered = true;
  /// Whether the shader applies inputs 1 and 2, the scale and the bias.
  bool applies_parameters = true;
  int64_t groups = 1;
  int64_t per_group = 0;
  int64_t run = 1;
};

struct Operands {
  DeviceTensor x;
  std::optional<DeviceTensor> scale;
  std::optional<DeviceTensor> bias;
  float epsilon;
  /// The means and the inverse deviations.
  std::optional<std::pair<BufferId, BufferId>> statistics = {};
};

/// Into how many parts each slice is cut. None is empty, and a lane can join each.
int64_t parts_for(const kernels::Slices& slices) {
  constexpr int64_t kLeastPart = int64_t{32} * code::kGroupSize;
  if (slices.outer == 0 || slices.inner != 1 || slices.length < 4 * kLeastPart) return 1;
  return std::clamp<int64_t>(std::min(4 * kEnoughGroups / slices.outer, slices.length / kLeastPart), 1,
                             code::kGroupSize);
}

DeviceTensor normalized(const Step& step, const Normalization& how, const Operands& operands) {
  const DeviceTensor& x = operands.x;
  DeviceTensor y = step.temporary(x.type, x.shape);
  const int64_t parts = parts_for(how.slices);
  const BufferId measures =
      parts > 1 ? step.temporary(ElementType::kFloat, {how.slices.outer, parts, 4}).buffer : x.buffer;
  const auto [means, deviations] = operands.statistics.value_or(std::pair(y.buffer, y.buffer));
  for (const bool only_measures : {true, false}) {
    if (only_measures && parts == 1) continue;
    Dispatch dispatch = over_slices(step, shaders::normalize, how.slices, 3, x, y, parts);
    dispatch.parameters.append({parts, how.centered, operands.epsilon, operands.scale.has_value(),
                                operands.bias.has_value(), operands.statistics.has_value(), how.groups,
                                how.per_group, how.run, only_measures});
    dispatch.reads = {x.buffer, operands.scale.value_or(x).buffer, operands.bias.value_or(x).buffer,
                      only_measures ? x.buffer : measures};
    dispatch.writes = only_measures ? std::vector(3, measures) : std::vector{y.buffer, means, deviations};
    step.dispatch(std::move(dispatch));
  }
  return y;
}

/// Of the step's own inputs, and into its own statistics.
DeviceTensor normalized(const Step& step, const Normalization& how) {
  const auto parameter = [&](int i) {
    return how.applies_parameters ? step.optional_input(i) : std::nullopt;
  };
  const auto statistic = [&](int i) {
    return (i < step.args().output_count() ? step.output(i)
                                           : step.temporary(ElementType::kFloat, {how.slices.outer}))
        .buffer;
  };
  Operands operands{step.input(0), parameter(1), parameter(2), epsilon_of(step)};
  if (step.args().wants_output(1) || step.args().wants_output(2))
    operands.statistics = {statistic(1), statistic(2)};
  return normalized(step, how, operands);
}

template <bool kCentered>
void normalize_rows(const Step& step) {
  step.bind_as_on_cpu();
  const Shape shape = step.input(0).shape;
  const int axis = normalize_axis(step.attributes().integer("axis", -1), shape.size());
  const kernels::Slices rows = rows_from(shape, axis);
  // A parameter as it broadcasts against the input. Older exporters flatten that of a row with several axes.
  const auto parameter = [&](int i) {
    const DeviceTensor given = step.input(i);
    return given.shape == Shape{rows.length} ? given.reshaped({shape.begin() + axis, shape.end()}) : given;
  };
  const auto is_one_row = [&](int i) {
    if (!step.args().has_input(i)) return true;
    const Shape sizes = parameter(i).shape;
    const size_t row_rank = std::min(sizes.size(), shape.size() - axis);
    return element_count(sizes) == rows.length &&
           product(sizes, sizes.size() - row_rank, sizes.size()) == rows.length;
  };
  const bool is_usual = is_one_row(1) && is_one_row(2);
  const DeviceTensor y = normalized(step, {rows, kCentered, is_usual});
  if (is_usual) return step.set_output(y);
  if (!step.args().has_input(2)) return apply(step, {code::kMul}, {y, parameter(1)}, step.output());
  apply(step, {code::kMulAdd}, {y, parameter(1), parameter(2)}, step.output());
}

Objection object_to_rows(const Node& node) {
  if (Objection objection = unless_floats(node)) return objection;
  const ElementType stashed = node.attributes.element_type("stash_type", ElementType::kFloat);
  return stashed == ElementType::kFloat
             ? std::nullopt
             : if_outputs_after_first_are_used(node, format("statistics as {}", stashed));
}

void normalize_axis_slices(const Step& step) {
  const Attributes& attributes = step.attributes();
  step.set_output(normalized(step, {slices_along(step.input(0).shape, attributes.integer("axis")),
                                    attributes.flag("centered", true)}));
}

/// Also InstanceNormalization.
void normalize_groups(const Step& step) {
  const auto [batch, channels, pixels] = view_around(step.input(0).shape, 1);
  const int64_t groups = step.attributes().integer("num_groups", channels);
  const int64_t members = channels / groups;
  const bool per_channel = step.input(1).size() == channels;
  step.set_output(normalized(step, {.slices = {batch * groups, members * pixels, 1},
                                    .groups = groups,
                                    .per_group = per_channel ? members : 1,
                                    .run = per_channel ? pixels : members * pixels}));
}

void normalize_batch(const Step& step) {
  const DeviceTensor x = step.input(0);
  const int64_t count = step.input(1).size();
  const Shape shape = {x.shape[0], count, x.size() / x.shape[0] / count};
  const auto parameter = [&](int i) { return step.input(i).reshaped({count, 1}); };
  const DeviceTensor factor =
      applied(step, {code::kDivideByRoot, epsilon_of(step)}, {parameter(1), parameter(4)});
  const DeviceTensor centered = applied(step, {code::kSub}, {x.reshaped(shape), parameter(3)});
  step.set_output(applied(step, {code::kMulAdd}, {centered, factor, parameter(2)}));
}

Objection object_to_batch(const Node& node) {
  if (node.attributes.flag("training_mode") || node.outputs.size() > 1) return "its shader does not train";
  return unless_floats(node);
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", normalize_batch, object_to_batch},
    {"GroupNormalization", normalize_groups, unless_floats},
    {"InstanceNormalization", normalize_groups, unless_floats},
    {"LayerNormalization", normalize_rows<true>, object_to_rows},
    {"LogSoftmax", softmax<true>, unless_floats},
    {"RMSNormalization", normalize_rows<false>, object_to_rows},
    {"Softmax", softmax<false>, unless_floats},
    {"sardonyx.AxisNormalization", normalize_axis_slices, unless_floats},
};

}  // namespace

DeviceTensor rms_normalized(const Step& step, const DeviceTensor& x, const DeviceTensor& scale,
                            float epsilon) {
  return normalized(step, {rows_from(x.shape, static_cast<int>(x.shape.size()) - 1), false},
                    {x, scale, {}, epsilon});
}

std::span<const Operator> normalization_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
