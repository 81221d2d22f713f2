// Normalisations that expand into simpler operators. The Adds of the fused transformer forms are laid bare,
// so that they can move into the product before them.

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

bool uses_output(const Node& node, size_t i) { return i < node.outputs.size() && node.outputs[i]->is_used(); }

/// The result, mean and inverse deviation of a standard norm. The last two are null without `statistics`.
std::vector<Edge*> emit_norm(Builder& graph, bool centered, std::vector<Edge*> inputs, bool statistics,
                             Attributes attributes) {
  if (inputs.back() == nullptr) inputs.pop_back();
  std::vector<Edge*> outputs = graph.emit_many(centered ? "LayerNormalization" : "RMSNormalization",
                                               std::move(inputs), statistics ? 3 : 1, std::move(attributes));
  outputs.resize(3);
  return outputs;
}

Attributes transformer_epsilon(const Node& node) {
  return {{"epsilon", node.attributes.real("epsilon", 1e-12F)}};
}

std::vector<Edge*> expand_simplified_layer_normalization(Builder& graph, const Node& node) {
  const std::vector<Edge*> norm = emit_norm(graph, false, node.inputs, uses_output(node, 1), node.attributes);
  return {norm[0], norm[2]};
}

template <bool kCentered>
std::vector<Edge*> expand_skip_normalization(Builder& graph, const Node& node) {
  Edge* sum = node.input(0);
  if (Edge* bias = node.input(kCentered ? 4 : 3)) sum = graph.emit("Add", {sum, bias});
  sum = graph.emit("Add", {sum, node.input(1)});
  std::vector<Edge*> outputs =
      emit_norm(graph, kCentered, {sum, node.input(2), kCentered ? node.input(3) : nullptr},
                uses_output(node, 1) || uses_output(node, 2), transformer_epsilon(node));
  outputs.push_back(sum);
  return outputs;
}

enum Input { kWordIds, kSegmentIds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };

/// The ones in each row of the mask; zeros without a mask.
Edge* mask_lengths(Builder& graph, const Node& node) {
  Edge* mask = node.input(kMask);
  if (mask == nullptr) {
    Edge* batch = graph.emit("Shape", {node.input(kWordIds)}, {{"end", int64_t{1}}});
    return graph.emit("ConstantOfShape", {batch}, {{"value", zeros(ElementType::kInt32, {1})}});
  }
  Edge* ones = graph.cast(graph.emit("Equal", {mask, graph.scalar_like(1, mask)}), ElementType::kInt32);
  return graph.emit("ReduceSum", {ones, graph.ints({1})}, {{"keepdims", int64_t{0}}});
}

/// `decode` makes floats of what is read from one of the inputs from `kWords` to `kBias`.
std::vector<Edge*> embed_and_normalize(Builder& graph, const Node& node, Edge* positions,
                                       FunctionRef<Edge*(Input input, Edge* read)> decode) {
  for (const int i : {kWords, kPositions, kScale})
    require(node.input(i) != nullptr, "input {} is required", i);
  require((node.input(kSegmentIds) == nullptr) == (node.input(kSegments) == nullptr),
          "inputs {} and {} must be given together", int{kSegmentIds}, int{kSegments});
  Edge* ids = node.input(kWordIds);
  const auto index = [&](double value) { return graph.constant(scalar_tensor(ElementType::kInt64, value)); };
  if (positions == nullptr) {
    positions = graph.emit(
        "Range", {index(0), graph.emit("Gather", {graph.emit("Shape", {ids}), index(1)}), index(1)});
  }
  const auto rows = [&](Input table, Edge* indices) {
    return decode(table, graph.emit("Gather", {node.input(table), indices}));
  };
  Edge* sum = graph.emit("Add", {rows(kWords, ids), rows(kPositions, positions)});
  if (node.input(kSegments) != nullptr)
    sum = graph.emit("Add", {sum, rows(kSegments, node.input(kSegmentIds))});
  Edge* norm =
      emit_norm(graph, true, {sum, decode(kScale, node.input(kScale)), decode(kBias, node.input(kBias))},
                false, transformer_epsilon(node))[0];
  return {norm, uses_output(node, 1) ? mask_lengths(graph, node) : nullptr, sum};
}

std::vector<Edge*> expand_embed_layer_normalization(Builder& graph, const Node& node) {
  return embed_and_normalize(graph, node, node.input(kPositionIds),
                             [](Input, Edge* floats) { return floats; });
}

/// After the mask come a scale for each of the five quantised inputs, and then their zero points.
std::vector<Edge*> expand_quantized_embed_layer_normalization(Builder& graph, const Node& node) {
  return embed_and_normalize(graph, node, nullptr, [&](Input input, Edge* codes) {
    const int scale = kMask + 1 + input - kWords;
    for (const int i : {int{input}, scale}) require(node.input(i) != nullptr, "input {} is required", i);
    return graph.emit("DequantizeLinear", {codes, node.input(scale), node.input(scale + 5)});
  });
}

/// Applies `formula` to the node's input, in float if that has halves, which would overflow in between.
template <class Formula>
std::vector<Edge*> in_full_precision(Builder& graph, const Node& node, const Formula& formula) {
  Edge* x = node.input(0);
  const ElementType type = x->type.element;
  require(is_float(type) || type == ElementType::kUndefined, "the input must hold floats, but holds {}",
          type);
  return {is_half(type) ? graph.cast(formula(graph.cast(x, ElementType::kFloat)), type) : formula(x)};
}

std::vector<Edge*> expand_lp_normalization(Builder& graph, const Node& node) {
  const int64_t p = node.attributes.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  return in_full_precision(graph, node, [&](Edge* x) {
    Edge* norm =
        graph.emit(p == 1 ? "ReduceL1" : "ReduceL2", {x, graph.ints({node.attributes.integer("axis", -1)})});
    Edge* vanishes = graph.emit("Equal", {norm, graph.scalar_like(0, x)});
    return graph.emit("Div", {x, graph.emit("Where", {vanishes, graph.scalar_like(1, x), norm})});
  });
}

/// Before opset 9 there was `across_channels` in place of `axes`.
Shape axes_of(const Node& node) {
  if (node.attributes.has("axes")) return node.attributes.integers("axes");
  Shape axes = node.attributes.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const int rank = node.input(0)->type.rank();
  if (rank >= 0) std::erase_if(axes, [&](int64_t axis) { return axis >= rank; });
  return axes;
}

std::vector<Edge*> expand_mean_variance_normalization(Builder& graph, const Node& node) {
  Edge* axes = graph.ints(axes_of(node));
  return in_full_precision(graph, node, [&](Edge* x) {
    Edge* centered = graph.emit("Sub", {x, graph.emit("ReduceMean", {x, axes})});
    if (!node.attributes.flag("normalize_variance", true)) return centered;
    Edge* deviation =
        graph.emit("Sqrt", {graph.emit("ReduceMean", {graph.emit("Mul", {centered, centered}), axes})});
    Edge* epsilon = graph.scalar_like(node.attributes.real("epsilon", 1e-9F), x);
    return graph.emit("Div", {centered, graph.emit("Add", {deviation, epsilon})});
  });
}

/// The squares are averaged by a pool that takes the channels for the rows of one image.
std::vector<Edge*> expand_local_response_normalization(Builder& graph, const Node& node) {
  const Attributes& attributes = node.attributes;
  const int64_t size = attributes.integer("size");
  require(size > 0, "size must be positive, but is {}", size);
  const float beta = attributes.real("beta", 0.75F);
  return in_full_precision(graph, node, [&](Edge* x) {
    Edge* rows =
        graph.emit("Unsqueeze", {graph.reshape(graph.emit("Mul", {x, x}), {0, 0, -1}), graph.ints({1})});
    Edge* means = graph.emit("AveragePool", {rows},
                             {{"kernel_shape", Shape{size, 1}},
                              {"pads", Shape{(size - 1) / 2, 0, size / 2, 0}},
                              {"count_include_pad", int64_t{1}}});
    means = graph.emit("Reshape", {means, graph.emit("Shape", {x})}, {{"allowzero", int64_t{1}}});
    Edge* base =
        graph.emit("Add", {graph.emit("Mul", {means, graph.scalar_like(attributes.real("alpha", 1e-4F), x)}),
                           graph.scalar_like(attributes.real("bias", 1), x)});
    if (beta != 0.75F) return graph.emit("Div", {x, graph.emit("Pow", {base, graph.scalar_like(beta, x)})});
    Edge* root = graph.emit("Sqrt", {base});
    return graph.emit("Div", {x, graph.emit("Mul", {root, graph.emit("Sqrt", {root})})});
  });
}

}  // namespace

SARDONYX_OP(onnx, SimplifiedLayerNormalization, Composite<expand_simplified_layer_normalization>,
            .inputs = {2, 2}, .outputs = {1, 2});
SARDONYX_OP(microsoft, SimplifiedLayerNormalization, Composite<expand_simplified_layer_normalization>,
            .inputs = {2, 2}, .outputs = {1, 2});
SARDONYX_OP(microsoft, SkipLayerNormalization, Composite<expand_skip_normalization<true>>, .inputs = {3, 5},
            .outputs = {1, 4});
SARDONYX_OP(microsoft, SkipSimplifiedLayerNormalization, Composite<expand_skip_normalization<false>>,
            .inputs = {3, 4}, .outputs = {1, 4});
SARDONYX_OP(microsoft, EmbedLayerNormalization, Composite<expand_embed_layer_normalization>, .inputs = {1, 9},
            .outputs = {1, 3});
SARDONYX_OP(microsoft, QEmbedLayerNormalization, Composite<expand_quantized_embed_layer_normalization>,
            .inputs = {1, 18}, .outputs = {1, 2});
SARDONYX_OP(onnx, LpNormalization, Composite<expand_lp_normalization>);
SARDONYX_OP(onnx, MeanVarianceNormalization, Composite<expand_mean_variance_normalization>);
SARDONYX_OP(onnx, LRN, Composite<expand_local_response_normalization>);

}  // namespace sardonyx
