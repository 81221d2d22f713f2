// Operators of com.microsoft that are standard ones with a twist.

#include <limits>

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

using Edges = std::vector<Edge*>;

Edge* integer(Builder& graph, int value) { return graph.constant(scalar_tensor(ElementType::kInt64, value)); }

Edges expand_conv_transpose_with_dynamic_pads(Builder& graph, const Node& node) {
  enum Input { kX, kWeights, kPads, kBias };
  Attributes attributes = node.attributes;
  const bool has_pads = node.input(kPads) != nullptr && !attributes.text("auto_pad", "").starts_with("SAME");
  if (has_pads) attributes.erase("auto_pad");
  if (!has_pads || node.constant(kPads) != nullptr) {
    if (has_pads) attributes.set("pads", to_ints(*node.constant(kPads)));
    return {
        graph.emit("ConvTranspose", {node.input(kX), node.input(kWeights), node.input(kBias)}, attributes)};
  }
  // A transposed convolution's pads only take its edges off.
  Edge* one = integer(graph, 1);
  Edge* rank = graph.emit("Size", {graph.emit("Shape", {node.input(kWeights)})});
  Edge* spatial_axes = graph.emit("Range", {integer(graph, 2), rank, one});
  Edge* whole = graph.emit("ConvTranspose", {node.input(kX), node.input(kWeights)}, attributes);
  Edge* y = graph.emit("Pad", {whole, graph.emit("Neg", {node.input(kPads)}), nullptr, spatial_axes});
  if (node.input(kBias) == nullptr) return {y};
  Edge* bias = graph.emit("Unsqueeze", {node.input(kBias), graph.emit("Sub", {spatial_axes, one})});
  return {graph.emit("Add", {y, bias})};
}

Edges expand_matmul_integer16(Builder& graph, const Node& node) {
  ElementType sum = ElementType::kUint32;
  for (const Edge* input : node.inputs) {
    const ElementType type = input->type.element;
    require(Types<int16_t, uint16_t>::contains(type), "its inputs must hold int16 or uint16, not {}", type);
    if (type == ElementType::kInt16) sum = ElementType::kInt32;
  }
  return {graph.emit("MatMul", {graph.cast(node.input(0), sum), graph.cast(node.input(1), sum)})};
}

/// Passes over the pixels whose mask is 0.
Edges expand_maxpool_with_mask(Builder& graph, const Node& node) {
  Edge* lowest = graph.scalar_like(std::numeric_limits<float>::lowest(), node.input(0));
  // Fails on a mask that is larger than the image, which Where would broadcast.
  Edge* masked = graph.emit(
      "Reshape", {graph.emit("Where", {graph.cast(node.input(1), ElementType::kBool), node.input(0), lowest}),
                  graph.emit("Shape", {node.input(0)})});
  return {graph.emit("MaxPool", {masked}, node.attributes)};
}

/// Its pads may be a matrix of one row, and its value a list of one.
Edges expand_pad(Builder& graph, const Node& node) {
  Edge* value = node.input(2) != nullptr ? graph.reshape(node.input(2), {}) : nullptr;
  return {graph.emit("Pad", {node.input(0), graph.reshape(node.input(1), {-1}), value}, node.attributes)};
}

Edges expand_sample_op(Builder& /*graph*/, const Node& node) { return node.inputs; }

Edges expand_scaled_silu(Builder& graph, const Node& node) {
  Edge* scale = graph.constant(scalar_tensor(ElementType::kFloat, node.attributes.real("alpha", 1)));
  if (node.input(1) != nullptr) scale = graph.reshape(graph.cast(node.input(1), ElementType::kFloat), {});
  Edge* product = graph.emit("Mul", {graph.cast(node.input(0), ElementType::kFloat), scale});
  Edge* scaled = graph.emit("CastLike", {product, node.input(0)});
  return {graph.emit("Mul", {scaled, graph.emit("Sigmoid", {scaled})})};
}

}  // namespace

SARDONYX_OP(microsoft, ConvTransposeWithDynamicPads, Composite<expand_conv_transpose_with_dynamic_pads>,
            .inputs = {2, 4});
SARDONYX_OP(microsoft, MatMulInteger16, Composite<expand_matmul_integer16>, .inputs = {2, 2});
SARDONYX_OP(microsoft, MaxpoolWithMask, Composite<expand_maxpool_with_mask>, .inputs = {2, 2});
SARDONYX_OP(microsoft, Pad, Composite<expand_pad>, .inputs = {2, 3});
SARDONYX_OP(microsoft, SampleOp, Composite<expand_sample_op>);
SARDONYX_OP(microsoft, ScaledSiLU, Composite<expand_scaled_silu>, .inputs = {1, 2});

}  // namespace sardonyx
