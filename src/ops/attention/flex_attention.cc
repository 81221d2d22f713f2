// FlexAttention is spelled out, its subgraphs in place, and AttentionFusion takes over where it can.

#include <algorithm>

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

/// Applies the node's subgraph of this name, if it has one.
Edge* modified(Builder& graph, const Node& node, std::string_view name, Edge* x) {
  if (std::ranges::find(node.subgraphs, name, &Subgraph::name) == node.subgraphs.end()) return x;
  const Graph& body = node.subgraph(name);
  require(std::ssize(body.inputs()) == node.capture_count + 1 && body.outputs().size() == 1,
          "{} must have one input and one output", name);
  std::vector<Edge*> outer(body.edge_count());
  for (size_t i = 0; i < body.inputs().size(); ++i)
    outer[body.inputs()[i]->id] = i == 0 ? x : node.input(i + 2);
  const auto outer_of = [&](Edge* edge) {
    if (edge == nullptr) return edge;
    return outer[edge->id] != nullptr ? outer[edge->id] : graph.constant(*edge->constant);
  };
  for (Node* inner : body.nodes()) {
    std::vector<Edge*> inputs = inner->inputs;
    std::ranges::transform(inputs, inputs.begin(), outer_of);
    const Node* moved = graph.graph().adopt_node(*inner, std::move(inputs), node.output()->producer);
    for (size_t i = 0; i < inner->outputs.size(); ++i) outer[inner->outputs[i]->id] = moved->outputs[i];
  }
  return outer_of(body.outputs().front());
}

struct FlexAttention {
  std::vector<Edge*> expand(Builder& graph, const Node& node) const {
    require(std::ssize(node.inputs) == node.capture_count + 3, "it takes three inputs");
    for (int i = 0; i < 3; ++i) {
      const int rank = node.input(i)->type.rank();
      require(rank == 4 || rank < 0, "input {} must have rank 4, but has rank {}", i, rank);
    }
    const ElementType type = node.input(0)->type.element;
    const ElementType precision =
        node.attributes.element_type("softmax_precision", is_half(type) ? ElementType::kFloat : type);
    const auto size = [&](int input, int64_t axis) {
      return graph.emit("Shape", {node.input(input)}, {{"start", axis}, {"end", axis + 1}});
    };
    const auto joined = [&](std::vector<Edge*> sizes) {
      return graph.emit("Concat", std::move(sizes), {{"axis", int64_t{0}}});
    };
    Edge* one = graph.ints({1});
    Edge* repeats = joined({one, one, graph.emit("Div", {size(0, 1), size(1, 1)}), one, one});
    const auto repeated = [&](int input) {
      Edge* copies =
          graph.emit("Expand", {graph.emit("Unsqueeze", {node.input(input), graph.ints({2})}), repeats});
      Edge* shape = joined({size(input, 0), size(0, 1), size(input, 2), size(input, 3)});
      return graph.cast(graph.emit("Reshape", {copies, shape}), precision);
    };

    Edge* scores = graph.emit(
        "MatMul", {graph.cast(node.input(0), precision), graph.transpose(repeated(1), {0, 1, 3, 2})});
    if (node.attributes.has("scale")) {
      scores = graph.emit("Mul",
                          {scores, graph.constant(scalar_tensor(precision, node.attributes.real("scale")))});
    } else {
      scores = graph.emit("Div", {scores, graph.emit("Sqrt", {graph.cast(size(0, 3), precision)})});
    }
    Edge* weights = graph.emit("Softmax", {modified(graph, node, "score_mod", scores)});
    return {
        graph.cast(graph.emit("MatMul", {modified(graph, node, "prob_mod", weights), repeated(2)}), type)};
  }
};

}  // namespace

SARDONYX_OP(preview, FlexAttention, FlexAttention, .inputs = {3, kVariadic});

}  // namespace sardonyx
