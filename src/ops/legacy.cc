// Operators that the standard tried out and dropped at opset 10, and those that ONNX Runtime had in its own
// domain before the standard took them up. Old exporters wrote them, and their files are still about.

#include <algorithm>
#include <limits>

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

using Edges = std::vector<Edge*>;

Edge* times(Builder& graph, Edge* x, float factor, const Node& node) {
  return graph.emit("Mul", {x, graph.scalar_like(factor, node.input(0))});
}

Edges expand_affine(Builder& graph, const Node& node) {
  Edge* scaled = times(graph, node.input(0), node.attributes.real("alpha", 1), node);
  return {graph.emit("Add", {scaled, graph.scalar_like(node.attributes.real("beta", 0), node.input(0))})};
}

Edges expand_scale(Builder& graph, const Node& node) {
  return {times(graph, node.input(0), node.attributes.real("scale", 1), node)};
}

Edges expand_image_scaler(Builder& graph, const Node& node) {
  Edge* image = node.input(0);
  const int rank = image->type.rank();
  require(rank < 0 || rank == 4, "the input must have rank 4, but is {}", image->type);
  Edge* scaled = times(graph, image, node.attributes.real("scale", 1), node);
  const std::vector<float>& bias = node.attributes.reals("bias");
  if (bias.empty()) return {scaled};
  if (rank == 4) unify((*image->type.shape)[1], std::ssize(bias), "the numbers of channels and of biases");
  // Fails a run with another number of channels, which Add might broadcast.
  scaled = graph.reshape(scaled, {0, std::ssize(bias), 0, 0});
  Edge* offsets = graph.constant(Tensor::of({std::ssize(bias), 1, 1}, bias));
  return {graph.emit("Add", {scaled, graph.emit("CastLike", {offsets, image})})};
}

/// `alpha * activation(beta * x)`.
Edges scaled_activation(Builder& graph, const Node& node, std::string_view activation) {
  Edge* inner = times(graph, node.input(0), node.attributes.real("beta"), node);
  return {times(graph, graph.emit(activation, {inner}), node.attributes.real("alpha"), node)};
}

Edges expand_scaled_tanh(Builder& graph, const Node& node) { return scaled_activation(graph, node, "Tanh"); }

Edges expand_parametric_softplus(Builder& graph, const Node& node) {
  return scaled_activation(graph, node, "Softplus");
}

enum Side { kLeft, kTop, kRight, kBottom };

Edges expand_crop(Builder& graph, const Node& node) {
  const Shape& border = node.attributes.integers("border");
  const Shape& size = node.attributes.integers("scale");
  require(border.size() == 4 && std::ranges::min(border) >= 0,
          "border must hold the widths at the left, top, right and bottom, but is {}", border);
  require(size.empty() || (size.size() == 2 && std::ranges::min(size) >= 0),
          "scale must hold a height and a width, but is {}", size);
  Edge* image = node.input(0);
  const auto end = [&](int axis, Side before, Side after) {
    const int64_t needed = checked_add(border[before], size.empty() ? border[after] : size[axis]);
    const Dim length = image->type.rank() == 4 ? (*image->type.shape)[2 + axis] : Dim::unknown();
    require(!length.is_number() || needed <= length.number(), "its border and scale do not fit {}",
            image->type);
    if (!size.empty()) return needed;
    return border[after] > 0 ? -border[after] : std::numeric_limits<int64_t>::max();
  };
  Edge* cropped =
      graph.emit("Slice", {image, graph.ints({border[kTop], border[kLeft]}),
                           graph.ints({end(0, kTop, kBottom), end(1, kLeft, kRight)}), graph.ints({2, 3})});
  // Fails a run on a smaller image, of which Slice would take what there is.
  return {size.empty() ? cropped : graph.reshape(cropped, {0, 0, size[0], size[1]})};
}

Edges expand_dynamic_slice(Builder& graph, const Node& node) { return {graph.emit("Slice", node.inputs)}; }

/// ONNX Runtime leaves these in a model that it has optimised for a GPU.
Edges expand_memcpy(Builder& /*graph*/, const Node& node) { return node.inputs; }

Edges expand_expand_dims(Builder& graph, const Node& node) {
  Edge* axes = graph.reshape(graph.cast(node.input(1), ElementType::kInt64), {1});
  return {graph.emit("Unsqueeze", {node.input(0), axes})};
}

Edges expand_grid_sample(Builder& graph, const Node& node) {
  const std::string mode = node.attributes.text("mode", "bilinear");
  return {
      graph.emit("GridSample", node.inputs,
                 Attributes(node.attributes).set("mode", mode.starts_with("bi") ? mode.substr(2) : mode))};
}

Edges expand_range(Builder& graph, const Node& node) {
  Edge* step = node.input(2) != nullptr ? node.input(2) : graph.scalar_like(1, node.input(0));
  return {graph.emit("Range", {node.input(0), node.input(1), step})};
}

Edges expand_transpose_matmul(Builder& graph, const Node& node) {
  return {graph.emit("microsoft.FusedMatMul", node.inputs, node.attributes)};
}

Edges expand_standard_namesake(Builder& graph, const Node& node) {
  return {graph.emit(node.op->name, node.inputs, node.attributes)};
}

}  // namespace

SARDONYX_OP(onnx, Affine, Composite<expand_affine>);
SARDONYX_OP(onnx, Crop, Composite<expand_crop>);
SARDONYX_OP(onnx, DynamicSlice, Composite<expand_dynamic_slice>, .inputs = {3, 4});
SARDONYX_OP(onnx, ImageScaler, Composite<expand_image_scaler>);
SARDONYX_OP(onnx, MemcpyFromHost, Composite<expand_memcpy>);
SARDONYX_OP(onnx, MemcpyToHost, Composite<expand_memcpy>);
SARDONYX_OP(onnx, ParametricSoftplus, Composite<expand_parametric_softplus>);
SARDONYX_OP(onnx, Scale, Composite<expand_scale>);
SARDONYX_OP(onnx, ScaledTanh, Composite<expand_scaled_tanh>);
SARDONYX_OP(microsoft, DequantizeLinear, Composite<expand_standard_namesake>, .inputs = {2, 3});
SARDONYX_OP(microsoft, ExpandDims, Composite<expand_expand_dims>, .inputs = {2, 2});
SARDONYX_OP(microsoft, GatherND, Composite<expand_standard_namesake>, .inputs = {2, 2});
SARDONYX_OP(microsoft, GridSample, Composite<expand_grid_sample>, .inputs = {2, 2});
SARDONYX_OP(microsoft, QuantizeLinear, Composite<expand_standard_namesake>, .inputs = {2, 3});
SARDONYX_OP(microsoft, Range, Composite<expand_range>, .inputs = {2, 3});
SARDONYX_OP(microsoft, TransposeMatMul, Composite<expand_transpose_matmul>, .inputs = {2, 2});
SARDONYX_OP(microsoft, Trilu, Composite<expand_standard_namesake>, .inputs = {1, 2});

}  // namespace sardonyx
