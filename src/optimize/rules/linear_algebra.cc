// Linear maps are composed, and change places with means and slices, where that takes fewer operations.

#include <algorithm>

#include "optimize/reshaping.h"
#include "optimize/rules/linear_map.h"
#include "optimize/statistics.h"
#include "tensor/permutation.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// Transposes and views that keep the channels on an axis of their own, and serve nothing else.
class Moves {
 public:
  /// Those that lead to `end`, whose channels are on `axis`.
  Moves(Edge* end, int axis) : start_(end), start_axis_(axis) {
    constexpr size_t kMostMoves = 8;
    while (start_->is_used_once() && start_->producer != nullptr && steps_.size() < kMostMoves) {
      const Node& node = *start_->producer;
      const int earlier = node.input(0) != nullptr && node.inputs[0]->type.shape ? axis_before(node) : -1;
      if (earlier < 0) break;
      steps_.push_back({&node, earlier, start_axis_});
      start_ = node.inputs[0];
      start_axis_ = earlier;
    }
    std::ranges::reverse(steps_);
  }

  Edge* start() const { return start_; }
  int start_axis() const { return start_axis_; }

  /// The same moves of `x`, which has another number of channels; or null.
  Edge* repeat(Builder& graph, Edge* x, int64_t channels) const {
    for (const auto& [node, from_axis, to_axis] : steps_) {
      Dims from = known_shape(node->inputs[0]);
      Dims to = known_shape(node->output());
      from[from_axis] = to[to_axis] = channels;
      if (node->is("Transpose")) {
        x = graph.repeat(*node, {x});
      } else if (const std::optional<Shape> target = constant_target(from, to)) {
        x = graph.reshape(x, *target);
      } else if (states_its_sizes(*node)) {
        Shape picks = numbers_below(to.size());
        picks[to_axis] = std::ssize(to);
        Edge* sizes = graph.emit("Concat", {node->inputs[1], graph.ints({channels})}, {{"axis", int64_t{0}}});
        x = graph.emit("Reshape", {x, graph.emit("Gather", {sizes, graph.ints(picks)})},
                       {{"allowzero", int64_t{1}}});
      } else {
        return nullptr;
      }
    }
    return x;
  }

 private:
  struct Step {
    const Node* node;
    int from_axis;
    int to_axis;
  };

  /// Where the channels are in the node's input, or -1.
  int axis_before(const Node& node) const {
    const Dims& from = known_shape(node.inputs[0]);
    const Dims& to = known_shape(start_);
    if (node.is("Transpose"))
      return static_cast<int>(resolve_permutation(node.attributes.integers("perm"), to.size())[start_axis_]);
    if (!node.is_any("Reshape|Flatten|Squeeze|Unsqueeze")) return -1;
    // As many elements in all, and as many before the axis or after it.
    for (size_t axis = 0; axis < from.size(); ++axis) {
      if (from[axis] != to[start_axis_]) continue;
      if (product(from, 0, axis) == product(to, 0, start_axis_) ||
          product(from, axis + 1, from.size()) == product(to, start_axis_ + 1, to.size())) {
        return static_cast<int>(axis);
      }
    }
    return -1;
  }

  Edge* start_;
  int start_axis_;
  std::vector<Step> steps_;
};

/// The bias that `second` has when `first`'s passes through it.
Edge* composed_bias(Builder& graph, const LinearMap& first, const LinearMap& second) {
  if (first.bias == nullptr) return second.bias_vector(graph);
  Edge* by_tap = graph.emit("MatMul", {first.bias_vector(graph), second.weights(graph)});
  Edge* ones = graph.emit("Expand", {graph.scalar_like(1, first.bias), graph.ints({second.taps()})});
  Edge* passed = graph.emit("MatMul", {by_tap, ones});
  return second.bias != nullptr ? graph.emit("Add", {passed, second.bias_vector(graph)}) : passed;
}

/// Which axes a Slice with constant bounds cuts; or nothing.
std::optional<Shape> sliced_axes(const Node& slice) {
  for (size_t i = 1; i < slice.inputs.size(); ++i) {
    if (slice.inputs[i] != nullptr && !slice.inputs[i]->constant) return {};
  }
  if (slice.input(3) == nullptr) return numbers_below(slice.constant(1)->size());
  return normalize_axes(to_ints(*slice.constant(3)), known_shape(slice.output()).size());
}

/// Whether the node treats each channel alike and apart, and leaves them where the map wants them.
bool commutes_with(const Node& node, const LinearMap& map) {
  const int axis = map.channel_axis;
  if (node.is("Resize")) return resizes_apart_from(node, axis);
  if (node.is("ReduceMean")) {
    const std::optional<Statistic> mean = as_reduction(node.output(), "ReduceMean");
    return mean && !mean->axes[axis] && (map.kernel.empty() || node.attributes.flag("keepdims", true));
  }
  if (node.is("Slice")) {
    const std::optional<Shape> axes = sliced_axes(node);
    return !map.kernel.empty() && axes && std::ranges::count(*axes, axis) == 0;
  }
  // Padding would water down a bias; and a window in the padding alone has no mean.
  const bool is_padded =
      std::ranges::any_of(node.attributes.integers("pads"), [](int64_t pad) { return pad != 0; }) ||
      node.attributes.text("auto_pad", "").starts_with("SAME");
  return axis == 1 && !map.kernel.empty() && !node.attributes.flag("channels_last") &&
         (!is_padded || map.bias == nullptr || !node.attributes.flag("count_include_pad"));
}

}  // namespace

SARDONYX_RULE(composed_linear_maps, .needs = {kLinearMaps}, .emits = "Add|Concat|Expand|Gather|MatMul",
              .kept_with = "Concat|LayerNormalization|Resize|Sigmoid|Softmax") {
  return {
      "LinearMapComposition", Stage::kRestructure, either(op(kLinearMaps), op("Add")),
      [](Match& m) -> Replacement {
        // The weights are multiplied as the model loads.
        constexpr double kMostWork = 1 << 29;
        const std::optional<LinearMap> second = LinearMap::making(m.root().output());
        if (!second || second->awaits_bias()) return {};
        const Moves moves(second->input(), second->channel_axis);
        const std::optional<LinearMap> first = LinearMap::making(moves.start());
        if (!first || first->channel_axis != moves.start_axis() || !moves.start()->is_used_once()) return {};
        // Padding is 0 where the first one's bias would be.
        const bool keeps_second = first->is_pointwise() && (first->bias == nullptr || !second->is_padded());
        if (!keeps_second && !second->is_pointwise()) return {};

        const LinearMap& kept = keeps_second ? *second : *first;
        const int64_t middle = first->outputs;
        // A stride leaves the second one fewer pixels.
        const double pixels = growth_of(*second->node).value_or(0) * static_cast<double>(middle) /
                              static_cast<double>(second->outputs);
        const double share = second->is_pointwise() || pixels == 0 ? 1 : pixels;
        const double before = first->cost(first->inputs, middle) + kPassCost * static_cast<double>(middle) +
                              share * second->cost(middle, second->outputs);
        if (share * kept.cost(first->inputs, second->outputs) >= kWorthwhile * before) return {};
        const int64_t weight_count = first->inputs * kept.taps() * second->outputs;
        if (weight_count > 2 * (first->node->constant(1)->size() + second->node->constant(1)->size()) ||
            static_cast<double>(weight_count) * static_cast<double>(middle) > kMostWork) {
          return Match::decline("the composed weights would take too much memory, or too long to work out");
        }
        if (!first->has_ordinary_weights() || !second->has_ordinary_weights()) return {};
        if (first->can_be_exact()) return Match::decline("the first one's sums can be exact");

        // As one matrix each, with the taps among the rows of the left or the columns of the right.
        Edge* left = m.reshape(m.transpose(second->weights(m), {0, 2, 1}), {-1, middle});
        Edge* weights = m.emit("MatMul", {left, m.reshape(first->weights(m), {middle, -1})});
        weights = keeps_second
                      ? m.transpose(m.reshape(weights, {second->outputs, -1, first->inputs}), {0, 2, 1})
                      : m.reshape(weights, {second->outputs, first->inputs, -1});
        Edge* bias = composed_bias(m, *first, *second);
        Edge* moved = keeps_second
                          ? moves.repeat(m, first->input(), first->inputs)
                          : moves.repeat(m, first->emit(m, first->input(), weights, bias), second->outputs);
        if (moved == nullptr) return Match::decline("a Reshape between them has sizes that are not known");
        return keeps_second ? second->emit(m, moved, weights, bias) : moved;
      }};
}

// DenseNet pools after a 1x1 convolution, and many heads average what a product has made of each token.
SARDONYX_RULE(fewer_pixels_before_linear_map,
              .needs = {kLinearMaps, "AveragePool|GlobalAveragePool|ReduceMean|Resize|Slice"},
              .emits = "Add|Gather|Min|Mul|Size",
              .kept_with = "AveragePool|Concat|ReduceMean|Resize|Sigmoid|Softmax") {
  const Var mapped;
  return {"LinearMapReordering", Stage::kRestructure,
          op("AveragePool|GlobalAveragePool|ReduceMean|Resize|Slice", mapped), [=](Match& m) -> Replacement {
            const Node& node = m.root();
            const std::optional<LinearMap> map = LinearMap::making(m[mapped]);
            if (!map || !m[mapped]->is_used_once() || !map->is_pointwise() || !commutes_with(node, *map))
              return {};
            const double cost = map->cost(map->inputs, map->outputs);
            const double after =
                growth_of(node).value_or(1) * cost + kPassCost * static_cast<double>(map->inputs);
            if (growth_of(node).value_or(1) >= 1 ||
                after >= kWorthwhile * (cost + kPassCost * static_cast<double>(map->outputs)) ||
                !map->has_ordinary_weights()) {
              return {};
            }
            if (!node.is("Slice") && map->can_be_exact()) return Match::decline("its sums can be exact");
            std::vector<Edge*> inputs = node.inputs;
            inputs[0] = map->input();
            Edge* fewer = node.is("Resize")
                              ? repeat_resize(m, node, inputs[0], numbers_below(inputs[0]->type.rank()),
                                              map->channel_axis)
                              : m.repeat(node, inputs);
            Edge* bias = map->bias_vector(m);
            const auto is_positive = [](const Dim& size) { return (size - 1).is_nonnegative(); };
            const bool may_lose_bias = bias != nullptr && node.is_any("GlobalAveragePool|ReduceMean") &&
                                       !std::ranges::all_of(known_shape(m[mapped]), is_positive);
            if (!may_lose_bias) return map->emit(m, fewer, map->weights(m), bias);
            // The mean of nothing is 0.
            Edge* has_any = m.emit("Min", {m.emit("Size", {inputs[0]}), m.ints({1})});
            return map->add_bias(m, map->emit(m, fewer, map->weights(m), nullptr),
                                 m.emit("Mul", {bias, m.cast(has_any, m[mapped]->type.element)}));
          }};
}

SARDONYX_RULE(slice_of_mapped_channels, .needs = {kLinearMaps, "Slice"}, .emits = "Add") {
  const Var mapped;
  return {"LinearMapReordering", Stage::kRestructure, op("Slice", mapped), [=](Match& m) -> Replacement {
            const std::optional<LinearMap> map = LinearMap::making(m[mapped]);
            if (!map || !m[mapped]->is_used_once() || sliced_axes(m.root()) != Shape{map->channel_axis})
              return {};
            if (known_shape(m.root().output())[map->channel_axis].number() == 0) return {};
            const auto sliced = [&](Edge* by_output) {
              return m.emit("Slice",
                            {by_output, m.root().inputs[1], m.root().inputs[2], nullptr, m.root().input(4)});
            };
            return map->emit(m, map->input(), sliced(map->weights(m)),
                             map->bias != nullptr ? sliced(map->bias_vector(m)) : nullptr);
          }};
}

}  // namespace sardonyx
