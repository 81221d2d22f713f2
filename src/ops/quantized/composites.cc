// Quantised operators that are other spellings of the integer products, or a float operator between
// DequantizeLinear and QuantizeLinear.

#include <algorithm>

#include "graph/builder.h"
#include "graph/integer_product.h"
#include "graph/op.h"
#include "ops/quantized/codes.h"
#include "tensor/permutation.h"

namespace sardonyx {
namespace {

using Edges = std::vector<Edge*>;

Edge* required(const Node& node, size_t i) {
  require(node.input(i) != nullptr, "input {} is required", i);
  return node.input(i);
}

int known_rank(const Edge* x) {
  require(x->type.rank() >= 0, "the rank of '{}' must be known when the model is loaded", x->name);
  return x->type.rank();
}

/// Input `i`, which its scale and zero point follow.
Edge* dequantized(Builder& graph, const Node& node, size_t i) {
  return graph.emit("DequantizeLinear", {required(node, i), required(node, i + 1), node.input(i + 2)});
}

/// With the scale in input `i`, and the zero point after it; without that, in the type of input 0.
Edge* quantized(Builder& graph, Edge* x, const Node& node, size_t i) {
  Edge* zero_point = node.input(i + 1) != nullptr ? node.input(i + 1) : graph.scalar_like(0, node.input(0));
  return graph.emit("QuantizeLinear", {x, required(node, i), zero_point});
}

/// From the order of QLinearMatMul's and QLinearConv's inputs.
Edges product_inputs(const Node& node) {
  using namespace integer_product;
  Edges inputs(kInputCount);
  size_t next = 0;
  for (const int i : {kData, kDataScale, kDataZeroPoint, kWeights, kWeightScale, kWeightZeroPoint,
                      kResultScale, kResultZeroPoint, kBias}) {
    inputs[i] = node.input(next++);
  }
  return inputs;
}

Edges expand_qlinear_matmul(Builder& graph, const Node& node) {
  const auto is_float8 = [&](size_t i) { return is_float(node.input(i)->type.element); };
  if (!is_float8(0) && !is_float8(3) && !is_float8(7))
    return {graph.emit("sardonyx.IntegerMatMul", product_inputs(node))};
  // Scales for each row or column broadcast, which those of DequantizeLinear do not.
  const auto factor = [&](size_t i) {
    const auto as_float = [&](size_t j) {
      Edge* x = graph.cast(node.input(j), ElementType::kFloat);
      const bool is_per_row =
          i == 0 && j != i && node.input(j)->type.rank() == 1 && node.input(0)->type.rank() != 1;
      return is_per_row ? graph.reshape(x, {-1, 1}) : x;
    };
    return graph.emit("Mul", {graph.emit("Sub", {as_float(i), as_float(i + 2)}), as_float(i + 1)});
  };
  return {quantized(graph, graph.emit("MatMul", {factor(0), factor(3)}), node, 6)};
}

Edges expand_qlinear_conv(Builder& graph, const Node& node) {
  return {graph.emit("sardonyx.IntegerConv", product_inputs(node), node.attributes)};
}

Edges expand_matmul_integer_to_float(Builder& graph, const Node& node) {
  const auto in = [&](size_t i) { return node.input(i); };
  return {graph.emit("sardonyx.IntegerMatMul", {in(0), in(1), in(4), in(5), in(2), in(3), in(6)})};
}

Edges expand_dynamic_quantize_matmul(Builder& graph, const Node& node) {
  const auto in = [&](size_t i) { return node.input(i); };
  const Edges a = graph.emit_many("DynamicQuantizeLinear", {in(0)}, 3);
  return {graph.emit("sardonyx.IntegerMatMul", {a[0], in(1), a[2], in(3), a[1], in(2), in(4)})};
}

Edges expand_qgemm(Builder& graph, const Node& node) {
  const auto factor = [&](size_t i, std::string_view transposed) {
    Edge* x = required(node, i);
    require(x->type.rank() == 2 || x->type.rank() < 0, "input {} must be a matrix, but is {}", i, x->type);
    return node.attributes.flag(transposed) ? graph.transpose(x, {1, 0}) : x;
  };
  Edges inputs{factor(0, "transA"), factor(3, "transB"), node.input(2), node.input(5)};
  Edge* a_scale =
      graph.emit("Mul", {node.input(1), graph.scalar_like(node.attributes.real("alpha", 1), node.input(1))});
  Edge* b_scale = required(node, 4);
  Edge* c = node.input(6);
  const Type& b = node.input(3)->type;
  if (c == nullptr || (c->type.rank() == 1 && b.shape &&
                       c->type.shape->front() == (*b.shape)[node.attributes.flag("transB") ? 0 : 1])) {
    inputs.insert(inputs.end(), {a_scale, b_scale, c, nullptr, node.input(7), node.input(8)});
    return {graph.emit("sardonyx.IntegerMatMul", inputs)};
  }
  Edge* sums = graph.emit("Add", {graph.emit("MatMulInteger", inputs), c});
  Edge* y = graph.emit("Mul", {graph.cast(sums, ElementType::kFloat), graph.emit("Mul", {a_scale, b_scale})});
  return {node.input(7) != nullptr ? quantized(graph, y, node, 7) : y};
}

/// The standard operator whose name follows "QLinear".
Edges expand_qlinear_unary(Builder& graph, const Node& node) {
  const std::string_view op = node.op->name.substr(std::string_view("QLinear").size());
  Attributes attributes = node.attributes;
  const bool channels_last = attributes.flag("channels_last");
  attributes.erase("channels_last");
  const int rank = channels_last ? std::max(known_rank(node.input(0)), 2) : 0;
  Edge* codes = channels_last ? graph.transpose(node.input(0), channels_to_second(rank)) : node.input(0);
  Edge* x = graph.emit("DequantizeLinear", {codes, required(node, 1), node.input(2)});
  Edge* y = quantized(graph, graph.emit(op, {x}, attributes), node, 3);
  return {channels_last ? graph.transpose(y, channels_to_last(rank)) : y};
}

Edges expand_qlinear_softmax(Builder& graph, const Node& node) {
  const Attributes axis{{"axis", node.attributes.integer("axis", -1)}};
  Edge* x = dequantized(graph, node, 0);
  if (node.attributes.integer("opset") >= 13)
    return {quantized(graph, graph.emit("Softmax", {x}, axis), node, 3)};
  // Before opset 13, a softmax spans every axis from the named one on.
  Edge* rows = graph.emit("Softmax", {graph.emit("Flatten", {x}, axis)});
  return {quantized(
      graph, graph.emit("Reshape", {rows, graph.emit("Shape", {x})}, {{"allowzero", int64_t{1}}}), node, 3)};
}

Edges expand_qlinear_reduce_mean(Builder& graph, const Node& node) {
  Edge* mean =
      graph.emit("ReduceMean", {dequantized(graph, node, 0), graph.ints(node.attributes.integers("axes"))},
                 {{"keepdims", node.attributes.integer("keepdims", 1)}});
  return {quantized(graph, mean, node, 3)};
}

Edges expand_qlinear_concat(Builder& graph, const Node& node) {
  require(node.inputs.size() % 3 == 2,
          "each of the tensors needs a scale and a zero point, but there are {} inputs", node.inputs.size());
  Edges parts;
  // Requantised one by one, the parts that already have the result's scale cost nothing.
  for (size_t i = 2; i < node.inputs.size(); i += 3)
    parts.push_back(quantized(graph, dequantized(graph, node, i), node, 0));
  return {graph.emit("Concat", parts, node.attributes)};
}

Edges expand_qlinear_where(Builder& graph, const Node& node) {
  return {quantized(
      graph, graph.emit("Where", {node.input(0), dequantized(graph, node, 1), dequantized(graph, node, 4)}),
      node, 7)};
}

}  // namespace

SARDONYX_OP(onnx, QLinearMatMul, Composite<expand_qlinear_matmul>, .inputs = {8, 8});
SARDONYX_OP(onnx, QLinearConv, Composite<expand_qlinear_conv>, .inputs = {8, 9});
SARDONYX_OP(microsoft, QLinearConv, Composite<expand_qlinear_conv>, .inputs = {8, 9});
SARDONYX_OP(microsoft, MatMulIntegerToFloat, Composite<expand_matmul_integer_to_float>, .inputs = {4, 7});
SARDONYX_OP(microsoft, DynamicQuantizeMatMul, Composite<expand_dynamic_quantize_matmul>, .inputs = {3, 5});
SARDONYX_OP(microsoft, QGemm, Composite<expand_qgemm>, .inputs = {2, 9});
SARDONYX_OP(microsoft, QLinearSigmoid, Composite<expand_qlinear_unary>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearLeakyRelu, Composite<expand_qlinear_unary>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearAveragePool, Composite<expand_qlinear_unary>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearGlobalAveragePool, Composite<expand_qlinear_unary>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearSoftmax, Composite<expand_qlinear_softmax>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearReduceMean, Composite<expand_qlinear_reduce_mean>, .inputs = {2, 5});
SARDONYX_OP(microsoft, QLinearConcat, Composite<expand_qlinear_concat>, .inputs = {5, kVariadic});
SARDONYX_OP(microsoft, QLinearWhere, Composite<expand_qlinear_where>, .inputs = {9, 9});

}  // namespace sardonyx
