#include "optimize/rules/activations.h"

#include <algorithm>
#include <cmath>

#include "optimize/halves.h"

namespace sardonyx {
namespace {

Attributes named(std::string_view name, std::vector<float> parameters = {}) {
  Attributes attributes{{"activation", std::string(name)}};
  if (!parameters.empty()) attributes.set("activation_params", std::move(parameters));
  return attributes;
}

std::optional<Attributes> activation_attributes(const Node& node) {
  const Attributes& given = node.attributes;
  if (node.is_any("Relu|Sigmoid|Tanh|Mish")) return named(node.op->name);
  if (node.is("Clip")) {
    const auto low = static_cast<float>(node.scalar(1, -INFINITY).value_or(NAN));
    const auto high = static_cast<float>(node.scalar(2, INFINITY).value_or(NAN));
    if (!std::isnan(low) && !std::isnan(high)) return named("Clip", {low, high});
  }
  if (node.is("LeakyRelu")) return named("LeakyRelu", {given.real("alpha", 0.01F)});
  if (node.is("HardSigmoid"))
    return named("HardSigmoid", {given.real("alpha", 0.2F), given.real("beta", 0.5F)});
  if (node.is("HardSwish")) return named("HardSwish", {1.0F / 6, 0.5F});
  if (node.is("Swish")) return named("Swish", {given.real("alpha", 1)});
  if (node.is("Gelu")) return named(given.text("approximate", "none") == "tanh" ? "FastGelu" : "Gelu");
  return std::nullopt;
}

}  // namespace

Replacement with_activation(Match& match, const Node& producer, std::string_view fused) {
  if (producer.attributes.has("activation") || !computes_in_float(producer.output())) return {};
  std::optional<Attributes> attributes = activation_attributes(match.root());
  if (!attributes) return Match::decline("the activation's parameters are not constant");
  for (const auto& [name, value] : producer.attributes.entries()) attributes->set(name, value);
  return match.emit(fused, producer.inputs, *attributes);
}

bool is_worth_scaling(const Edge& weights) {
  constexpr int64_t kMostShared = int64_t{1} << 16;
  constexpr int64_t kMostOwn = int64_t{1} << 22;
  return weights.constant->size() <= (weights.is_used_once() ? kMostOwn : kMostShared);
}

Edge* as_vector_along(Builder& graph, Edge* constant, int rank, int axis, int64_t size) {
  const Tensor& value = *constant->constant;
  if (value.rank() > rank) return nullptr;
  if (value.size() == 1) return graph.emit("Expand", {graph.reshape(constant, {1}), graph.ints({size})});
  const int own_axis = value.rank() - rank + axis;
  const bool lies_along =
      size > 0 && value.size() == size && own_axis >= 0 && value.shape()[own_axis] == size;
  return lies_along ? graph.reshape(constant, {size}) : nullptr;
}

bool may_add_elementwise(const Edge& a, const Edge& b) {
  const auto may_be_equal = [](const Dim& x, const Dim& y) { return (x == 1) == (y == 1); };
  return a.type.shape && b.type.shape && std::ranges::equal(*a.type.shape, *b.type.shape, may_be_equal);
}

}  // namespace sardonyx
