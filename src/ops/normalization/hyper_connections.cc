// The operators of models whose residual stream has several branches: hyper-connections, and Engram's gate.

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

using Edges = std::vector<Edge*>;

/// Emits arithmetic in float, on an input 0 of the shape `[..., branches, features]`. With `num_branches`,
/// the node has those two axes as one.
class Branches {
 public:
  Branches(Builder& graph, const Node& node)
      : graph_(graph), node_(node), count_(node.attributes.integer("num_branches", 0)), streams_(input(0)) {
    require(count_ >= 0, "num_branches must not be negative, but is {}", count_);
    const int rank = node.input(0)->type.rank();
    require(rank < 0 || rank >= (count_ > 0 ? 1 : 2), "its input {} has no axis of branches",
            node.input(0)->type);
    if (count_ > 0) streams_ = split_last_axis(streams_, graph.ints({count_}));
  }

  Edge* streams() const { return streams_; }
  Edge* input(size_t i) const { return graph_.cast(node_.input(i), ElementType::kFloat); }

  /// An input with a factor for each branch or for each of its features, as one that broadcasts to the
  /// streams.
  Edge* gates(size_t i) const {
    const int rank = node_.input(i)->type.rank();
    const int full_rank = node_.input(0)->type.rank() + (count_ > 0 ? 1 : 0);
    if (rank < 0 || node_.input(0)->type.rank() < 0) throw NotKnown{};
    require(rank == full_rank || rank == full_rank - 1, "the gates {} do not suit the streams {}",
            node_.input(i)->type, node_.input(0)->type);
    return rank == full_rank ? input(i) : split_last_axis(input(i), size_of_axis(streams_, -2));
  }

  /// An input with a factor for each feature, of one branch or of all.
  Edge* scales(size_t i) const {
    return graph_.emit("Reshape", {input(i), joined({graph_.ints({-1}), size_of_axis(streams_, -1)})});
  }

  Edge* normalized(Edge* x) const {
    return graph_.emit("RMSNormalization", {x, graph_.constant(Tensor::of<float>({1}, {1}))},
                       {{"epsilon", node_.attributes.real("epsilon", 1e-5F)}});
  }

  Edge* times(Edge* x, double factor) const { return graph_.emit("Mul", {x, number(factor)}); }
  Edge* number(double value) const { return graph_.constant(scalar_tensor(ElementType::kFloat, value)); }
  Edge* size_of_axis(Edge* x, int64_t axis) const {
    return graph_.emit("Gather", {graph_.emit("Shape", {x}), graph_.ints({axis})});
  }

  Edge* in_input_type(Edge* x) const { return graph_.emit("CastLike", {x, node_.input(0)}); }
  /// Fails if another input was broadcast to more than the streams.
  Edge* like_input(Edge* x) const {
    return in_input_type(reshaped(x, graph_.emit("Shape", {node_.input(0)})));
  }

 private:
  Edge* joined(Edges sizes) const { return graph_.emit("Concat", std::move(sizes), {{"axis", int64_t{0}}}); }
  Edge* reshaped(Edge* x, Edge* shape) const {
    return graph_.emit("Reshape", {x, shape}, {{"allowzero", int64_t{1}}});
  }

  Edge* split_last_axis(Edge* x, Edge* parts) const {
    return reshaped(x, joined({graph_.emit("Shape", {x}, {{"end", int64_t{-1}}}), parts,
                               graph_.emit("Div", {size_of_axis(x, -1), parts})}));
  }

  Builder& graph_;
  const Node& node_;
  int64_t count_;
  Edge* streams_;
};

Edges expand_branchwise_norm(Builder& graph, const Node& node) {
  const Branches branches(graph, node);
  Edge* y = branches.normalized(branches.streams());
  return {branches.like_input(node.input(1) != nullptr ? graph.emit("Mul", {y, branches.scales(1)}) : y)};
}

Edges expand_pre_mix(Builder& graph, const Node& node) {
  const float scale = node.attributes.real("reduction_scale", 1);
  const Branches branches(graph, node);
  Edge* gated = graph.emit("Mul", {branches.streams(), branches.gates(1)});
  Edge* sum = graph.emit("ReduceSum", {gated, graph.ints({-2})}, {{"keepdims", int64_t{0}}});
  return {branches.in_input_type(branches.times(sum, scale))};
}

Edges expand_post_mix(Builder& graph, const Node& node) {
  enum Input { kStreams, kBlockOutput, kGates, kMixing };
  const Branches branches(graph, node);
  Edge* mixed = branches.streams();
  if (node.input(kMixing) != nullptr)
    mixed = graph.emit("microsoft.FusedMatMul", {branches.input(kMixing), mixed}, {{"transA", int64_t{1}}});
  Edge* shared = graph.emit("Unsqueeze", {branches.input(kBlockOutput), graph.ints({-2})});
  return {
      branches.like_input(graph.emit("Add", {mixed, graph.emit("Mul", {branches.gates(kGates), shared})}))};
}

Edges expand_engram_gate(Builder& graph, const Node& node) {
  enum Input { kKey, kQuery, kValue, kKeyScale, kQueryScale, kOutputScale };
  const Branches branches(graph, node);
  const auto norm = [&](Edge* x, Input scale) {
    return graph.emit("Mul", {branches.normalized(x), branches.input(scale)});
  };
  Edge* products =
      graph.emit("Mul", {norm(branches.streams(), kKeyScale), norm(branches.input(kQuery), kQueryScale)});
  Edge* width = graph.cast(branches.size_of_axis(products, -1), ElementType::kFloat);
  Edge* dot =
      graph.emit("Div", {graph.emit("ReduceSum", {products, graph.ints({-1})}), graph.emit("Sqrt", {width})});
  Edge* root = graph.emit("Sqrt", {graph.emit("Max", {graph.emit("Abs", {dot}), branches.number(1e-6)})});
  Edge* gate = graph.emit("Sigmoid", {graph.emit("Mul", {graph.emit("Sign", {dot}), root})});
  Edge* gated = graph.emit("Mul", {gate, graph.emit("Unsqueeze", {branches.input(kValue), graph.ints({2})})});
  if (node.outputs.size() == 1) return {branches.like_input(gated)};
  require(node.input(kOutputScale) != nullptr, "gated_value_normed needs conv_norm_scale");
  return {branches.like_input(gated), branches.like_input(norm(gated, kOutputScale))};
}

}  // namespace

SARDONYX_OP(microsoft, BranchwiseRMSNorm, Composite<expand_branchwise_norm>, .inputs = {1, 2});
SARDONYX_OP(microsoft, HyperConnectionPreMix, Composite<expand_pre_mix>, .inputs = {2, 2});
SARDONYX_OP(microsoft, HyperConnectionPostMix, Composite<expand_post_mix>, .inputs = {3, 4});
SARDONYX_OP(microsoft, EngramGate, Composite<expand_engram_gate>, .inputs = {5, 6}, .outputs = {1, 2});

}  // namespace sardonyx
