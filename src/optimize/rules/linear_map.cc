#include "optimize/rules/linear_map.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/evaluate.h"
#include "optimize/halves.h"
#include "optimize/reshaping.h"
#include "optimize/rules/activations.h"
#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr size_t kScales = 2;
constexpr size_t kSizes = 3;

bool all_equal(const Shape& values, int64_t value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

Shape resized_axes(const Node& resize) {
  const Shape& axes = resize.attributes.integers("axes");
  const size_t rank = known_shape(resize.output()).size();
  return axes.empty() ? numbers_below(rank) : normalize_axes(axes, rank);
}

bool has_scales(const Node& resize) {
  return resize.input(kScales) != nullptr && product(known_shape(resize.input(kScales))).number() > 0;
}

/// What the value's only reader adds to it, or null.
Edge* addend_of(const Edge& value) {
  return value.is_used_once() && value.uses[0].node->is("Add")
             ? value.uses[0].node->input(1 - value.uses[0].input)
             : nullptr;
}

}  // namespace

std::optional<LinearMap> LinearMap::making(Edge* result) {
  const Node* node = result->producer;
  const int rank = result->type.rank();
  if (node == nullptr || !node->inferred || !computes_in_float(result) || rank < 1) return {};
  if (node->is("Add")) {
    Edge* sums = node->inputs[node->inputs[0]->constant ? 1 : 0];
    std::optional<LinearMap> map = sums->made_by("Add") == nullptr ? making(sums) : std::nullopt;
    if (!map || !map->awaits_bias()) return {};
    map->bias = addend_of(*sums);
    return map;
  }
  const Tensor* weights = node->is_any(kLinearMaps) ? node->constant(1) : nullptr;
  if (weights == nullptr || weights->size() == 0 || !is_worth_scaling(*node->inputs[1])) return {};
  if (node->inputs[0]->type.rank() != rank || node->inputs[0]->constant) return {};
  const Shape& shape = weights->shape();
  const Attributes& attributes = node->attributes;
  if (node->is("Conv")) {
    if (attributes.integer("group", 1) != 1 || attributes.flag("channels_last")) return {};
    if (node->input(2) != nullptr && node->constant(2) == nullptr) return {};
    return LinearMap{node, 1, shape[1], shape[0], {shape.begin() + 2, shape.end()}, node->input(2)};
  }
  // Large halves would no longer be held in 16 bits.
  if (shape.size() != 2 || attributes.flag("transA") || is_half_matrix(node->inputs[1])) return {};
  const bool transposed = attributes.flag("transB");
  return LinearMap{node, rank - 1, shape[transposed ? 1 : 0], shape[transposed ? 0 : 1], {}, nullptr};
}

int64_t LinearMap::taps() const { return product(kernel, 0, kernel.size()); }

bool LinearMap::awaits_bias() const {
  const Edge* addend = kernel.empty() && bias == nullptr ? addend_of(*node->output()) : nullptr;
  if (addend == nullptr || !addend->constant) return false;
  const Tensor& row = *addend->constant;
  return row.rank() > 0 && row.rank() <= channel_axis + 1 && row.size() == outputs &&
         row.shape().back() == outputs;
}

bool LinearMap::is_padded() const {
  return !all_equal(node->attributes.integers("pads"), 0) ||
         (taps() > 1 && node->attributes.text("auto_pad", "").starts_with("SAME"));
}

bool LinearMap::is_pointwise() const {
  return taps() == 1 && !is_padded() && all_equal(node->attributes.integers("strides"), 1);
}

double LinearMap::cost(int64_t input_count, int64_t output_count) const {
  // What Winograd's method gains in practice, where it serves.
  const bool is_shortened =
      std::min(input_count, output_count) >= 16 && all_equal(node->attributes.integers("strides"), 1);
  const double gain = !is_shortened || taps() == 1 ? 1
                      : kernel == Shape{3, 3}      ? 2.7
                      : kernel.size() == 1         ? 1.6
                                                   : 1;
  return static_cast<double>(input_count * taps()) * static_cast<double>(round_up(output_count, 8)) / gain;
}

bool LinearMap::has_ordinary_weights() const {
  const auto is_ordinary = [](const Edge* constant, float least) {
    const Tensor floats = converted(aligned(constant->value()), ElementType::kFloat);
    bool has_large_enough = false;
    for (const float value : floats.values<float>()) {
      if (!(std::abs(value) < 1e6F)) return false;
      has_large_enough = has_large_enough || std::abs(value) >= least;
    }
    return has_large_enough;
  };
  return is_ordinary(node->inputs[1], 1e-6F) && (bias == nullptr || is_ordinary(bias, 0));
}

bool LinearMap::can_be_exact() const {
  constexpr float kFinestStep = 1.0F / 256;
  const Tensor floats = converted(aligned(node->inputs[1]->value()), ElementType::kFloat);
  return std::ranges::all_of(floats.values<float>(),
                             [](float w) { return std::trunc(w / kFinestStep) * kFinestStep == w; });
}

Edge* LinearMap::weights(Builder& graph) const {
  const bool is_by_output = !kernel.empty() || node->attributes.flag("transB");
  return graph.reshape(is_by_output ? node->inputs[1] : graph.transpose(node->inputs[1], {1, 0}),
                       {outputs, inputs, taps()});
}

Edge* LinearMap::bias_vector(Builder& graph) const {
  return bias != nullptr ? graph.reshape(bias, {outputs}) : nullptr;
}

Edge* LinearMap::emit(Builder& graph, Edge* x, Edge* new_weights, Edge* new_bias) const {
  Shape shape{0, 0};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  new_weights = graph.reshape(new_weights, shape);
  if (!kernel.empty()) return graph.repeat(*node, {x, new_weights, new_bias});
  if (!node->attributes.flag("transB")) new_weights = graph.transpose(new_weights, {1, 0});
  return add_bias(graph, graph.repeat(*node, {x, new_weights}), new_bias);
}

Edge* LinearMap::add_bias(Builder& graph, Edge* result, Edge* vector) const {
  if (vector == nullptr) return result;
  Shape shape(kernel.size() + 1, 1);
  shape[0] = -1;
  return graph.emit("Add", {result, graph.reshape(vector, shape)});
}

std::optional<double> growth_of(const Node& node) {
  constexpr double kTypicalSize = 512;
  const std::optional<Dims>& from = node.inputs[0]->type.shape;
  const std::optional<Dims>& to = node.output()->type.shape;
  if (!from || !to) return {};
  if (node.is("Resize") && node.constant(kScales) != nullptr && has_scales(node)) {
    double growth = 1;
    for (const double scale : to_doubles(aligned(*node.constant(kScales)))) growth *= scale;
    return growth;
  }
  const auto elements = [](const Dims& shape) {
    double count = 1;
    for (const Dim& size : shape) count *= std::max(size.estimate(kTypicalSize), 1.0);
    return count;
  };
  const auto is_foreseen = [&](const Dim& size) {
    return size.follows_from_inputs() || std::ranges::count(*from, size) > 0;
  };
  if (!std::ranges::all_of(*to, is_foreseen)) return {};
  return elements(*to) / elements(*from);
}

bool resizes_apart_from(const Node& node, int axis) {
  if (!node.is("Resize") || !node.inferred || !node.inputs[0]->type.shape || !node.output()->type.shape)
    return false;
  if (node.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize") return false;
  const Shape axes = resized_axes(node);
  const auto place = std::ranges::find(axes, axis);
  if (place == axes.end()) return true;
  if (axes.size() == 1) return false;
  if (has_scales(node)) {
    const Tensor* scales = node.constant(kScales);
    return scales != nullptr && to_doubles(aligned(*scales))[place - axes.begin()] == 1;
  }
  return node.attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch" &&
         known_shape(node.inputs[0])[axis] == known_shape(node.output())[axis];
}

Edge* repeat_resize(Builder& graph, const Node& resize, Edge* x, const Shape& order, int channel_axis) {
  Shape kept;
  Shape new_axes;
  const Shape axes = resized_axes(resize);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t place = std::ranges::find(order, axes[i]) - order.begin();
    if (place == channel_axis) continue;
    kept.push_back(i);
    new_axes.push_back(place);
  }
  const size_t given = has_scales(resize) ? kScales : kSizes;
  std::vector<Edge*> inputs(given + 1);
  inputs[0] = x;
  inputs[given] = graph.emit("Gather", {resize.inputs[given], graph.ints(kept)});
  return graph.emit("Resize", inputs, Attributes(resize.attributes).set("axes", new_axes));
}

}  // namespace sardonyx
