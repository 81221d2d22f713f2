// Activations with a bias or a gate. They become standard operators, which the fusions know.

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

Edge* with_bias(Builder& graph, const Node& node) {
  return node.input(1) == nullptr ? node.input(0) : graph.emit("Add", {node.input(0), node.input(1)});
}

/// `activation(gate) * value`, of inputs that have one shape.
Edge* gated(Builder& graph, const Node& node, std::string_view activation) {
  const std::optional<Dims>& gate = node.input(0)->type.shape;
  const std::optional<Dims>& value = node.input(1)->type.shape;
  if (gate && value) {
    require(may_be_equal(*gate, *value),
            "the gate and the value must have the same shape, but have {} and {}", *gate, *value);
  }
  return graph.emit("Mul", {graph.emit(activation, {node.input(0)}, node.attributes), node.input(1)});
}

std::vector<Edge*> expand_swiglu(Builder& graph, const Node& node) { return {gated(graph, node, "Swish")}; }

std::vector<Edge*> expand_geglu(Builder& graph, const Node& node) { return {gated(graph, node, "Gelu")}; }

std::vector<Edge*> expand_bias_gelu(Builder& graph, const Node& node) {
  return {graph.emit("Gelu", {with_bias(graph, node)})};
}

std::vector<Edge*> expand_fast_gelu(Builder& graph, const Node& node) {
  return {graph.emit("Gelu", {with_bias(graph, node)}, {{"approximate", std::string("tanh")}})};
}

std::vector<Edge*> expand_quick_gelu(Builder& graph, const Node& node) {
  return {graph.emit("Swish", {node.input(0)}, {{"alpha", node.attributes.real("alpha", 1.702F)}})};
}

/// The second half of the last axis gates the first.
std::vector<Edge*> expand_bias_split_gelu(Builder& graph, const Node& node) {
  const std::optional<Dims>& shape = node.input(0)->type.shape;
  if (shape && !shape->empty() && shape->back().is_number()) {
    require(shape->back().number() % 2 == 0, "the last axis of {} cannot be halved", *shape);
  }
  const std::vector<Edge*> halves = graph.emit_many("Split", {with_bias(graph, node)}, 2,
                                                    {{"axis", int64_t{-1}}, {"num_outputs", int64_t{2}}});
  return {graph.emit("Mul", {halves[0], graph.emit("Gelu", {halves[1]})})};
}

std::vector<Edge*> expand_bias_add(Builder& graph, const Node& node) {
  return {graph.emit("Add", {with_bias(graph, node), node.input(2)})};
}

}  // namespace

SARDONYX_OP(onnx, SwiGLU, Composite<expand_swiglu>, .inputs = {2, 2});
SARDONYX_OP(onnx, GeGLU, Composite<expand_geglu>, .inputs = {2, 2});
SARDONYX_OP(microsoft, Gelu, Composite<expand_bias_gelu>, .inputs = {1, 1});
SARDONYX_OP(microsoft, BiasGelu, Composite<expand_bias_gelu>, .inputs = {2, 2});
SARDONYX_OP(microsoft, FastGelu, Composite<expand_fast_gelu>, .inputs = {1, 2});
SARDONYX_OP(microsoft, QuickGelu, Composite<expand_quick_gelu>, .inputs = {1, 1});
SARDONYX_OP(microsoft, BiasSplitGelu, Composite<expand_bias_split_gelu>, .inputs = {2, 2});
SARDONYX_OP(microsoft, BiasAdd, Composite<expand_bias_add>, .inputs = {3, 3});

}  // namespace sardonyx
