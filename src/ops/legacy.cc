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

struct Affine {
  Edges expand(Builder& graph, const Node& node) const {
    Edge* scaled = times(graph, node.input(0), node.attributes.real("alpha", 1), node);
    return {graph.emit("Add", {scaled, graph.scalar_like(node.attributes.real("beta", 0), node.input(0))})};
  }
};

struct Scale {
  Edges expand(Builder& graph, const Node& node) const {
    return {times(graph, node.input(0), node.attributes.real("scale", 1), node)};
  }
};

struct ImageScaler {
  Edges expand(Builder& graph, const Node& node) const {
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
};

/// `alpha * activation(beta * x)`.
Edges scaled_activation(Builder& graph, const Node& node, std::string_view activation) {
  Edge* inner = times(graph, node.input(0), node.attributes.real("beta"), node);
  return {times(graph, graph.emit(activation, {inner}), node.attributes.real("alpha"), node)};
}

struct ScaledTanh {
  Edges expand(Builder& graph, const Node& node) const { return scaled_activation(graph, node, "Tanh"); }
};

struct ParametricSoftplus {
  Edges expand(Builder& graph, const Node& node) const { return scaled_activation(graph, node, "Softplus"); }
};

struct Crop {
  enum Side { kLeft, kTop, kRight, kBottom };

  Edges expand(Builder& graph, const Node& node) const {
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
};

struct DynamicSlice {
  Edges expand(Builder& graph, const Node& node) const { return {graph.emit("Slice", node.inputs)}; }
};

/// ONNX Runtime leaves these in a model that it has optimised for a GPU.
struct Memcpy {
  Edges expand(Builder& /*graph*/, const Node& node) const { return node.inputs; }
};

struct ExpandDims {
  Edges expand(Builder& graph, const Node& node) const {
    Edge* axes = graph.reshape(graph.cast(node.input(1), ElementType::kInt64), {1});
    return {graph.emit("Unsqueeze", {node.input(0), axes})};
  }
};

struct GridSample {
  Edges expand(Builder& graph, const Node& node) const {
    const std::string mode = node.attributes.text("mode", "bilinear");
    return {
        graph.emit("GridSample", node.inputs,
                   Attributes(node.attributes).set("mode", mode.starts_with("bi") ? mode.substr(2) : mode))};
  }
};

struct Range {
  Edges expand(Builder& graph, const Node& node) const {
    Edge* step = node.input(2) != nullptr ? node.input(2) : graph.scalar_like(1, node.input(0));
    return {graph.emit("Range", {node.input(0), node.input(1), step})};
  }
};

struct TransposeMatMul {
  Edges expand(Builder& graph, const Node& node) const {
    return {graph.emit("microsoft.FusedMatMul", node.inputs, node.attributes)};
  }
};

struct StandardNamesake {
  Edges expand(Builder& graph, const Node& node) const {
    return {graph.emit(node.op->name, node.inputs, node.attributes)};
  }
};

}  // namespace

SARDONYX_OP(onnx, Affine, Affine);
SARDONYX_OP(onnx, Crop, Crop);
SARDONYX_OP(onnx, DynamicSlice, DynamicSlice, .inputs = {3, 4});
SARDONYX_OP(onnx, ImageScaler, ImageScaler);
SARDONYX_OP(onnx, MemcpyFromHost, Memcpy);
SARDONYX_OP(onnx, MemcpyToHost, Memcpy);
SARDONYX_OP(onnx, ParametricSoftplus, ParametricSoftplus);
SARDONYX_OP(onnx, Scale, Scale);
SARDONYX_OP(onnx, ScaledTanh, ScaledTanh);
SARDONYX_OP(microsoft, ExpandDims, ExpandDims, .inputs = {2, 2});
SARDONYX_OP(microsoft, GatherND, StandardNamesake, .inputs = {2, 2});
SARDONYX_OP(microsoft, GridSample, GridSample, .inputs = {2, 2});
SARDONYX_OP(microsoft, Range, Range, .inputs = {2, 3});
SARDONYX_OP(microsoft, TransposeMatMul, TransposeMatMul, .inputs = {2, 2});
SARDONYX_OP(microsoft, Trilu, StandardNamesake, .inputs = {1, 2});

}  // namespace sardonyx
