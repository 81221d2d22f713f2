#include "optimize/subgraphs.h"

#include <algorithm>

#include "graph/region.h"

namespace sardonyx {
namespace {

/// The edge for capture `i` in a list of inputs that ends with the node's captures.
Edge* capture(const Node& node, const std::vector<Edge*>& inputs, int i) {
  return inputs[inputs.size() - node.capture_count + i];
}

std::vector<Edge*> with_captures(const Node& node, const std::vector<Edge*>& inputs,
                                 const std::vector<int>& kept) {
  std::vector<Edge*> result(inputs.begin(), inputs.end() - node.capture_count);
  for (const int i : kept) result.push_back(capture(node, inputs, i));
  return result;
}

}  // namespace

void pass_captures_in(const Node& node, Graph& subgraph) {
  for (int i = 0; i < node.capture_count; ++i) {
    const Edge* outer = capture(node, node.inputs, i);
    Edge* inner = capture(node, subgraph.inputs(), i);
    Graph::set_type(inner, outer->type);
    if (outer->constant && inner->is_used()) subgraph.replace(inner, subgraph.add_constant(*outer->constant));
  }
}

void release_unused_captures(Graph& graph, Node& node) {
  std::vector<int> kept;
  for (int i = 0; i < node.capture_count; ++i) {
    const auto uses_it = [&](const Subgraph& subgraph) {
      return capture(node, subgraph.graph->inputs(), i)->is_used();
    };
    if (std::ranges::any_of(node.subgraphs, uses_it)) kept.push_back(i);
  }
  if (std::ssize(kept) == node.capture_count) return;
  const std::vector<Edge*> old_inputs = node.inputs;
  const bool was_inferred = node.inferred;
  for (const Subgraph& subgraph : node.subgraphs) {
    subgraph.graph->set_inputs(with_captures(node, subgraph.graph->inputs(), kept));
  }
  graph.set_inputs(&node, with_captures(node, old_inputs, kept));
  node.capture_count = static_cast<int>(kept.size());
  node.inferred = was_inferred;
  for (const Edge* input : old_inputs) {
    if (input != nullptr) graph.erase_if_unused(input->producer);
  }
}

std::vector<Edge*> inline_constant_branch(Graph& graph, Node& node) {
  if (!node.is("If") || node.inputs[0]->type.element != ElementType::kBool || !node.inputs[0]->scalar())
    return {};
  const Graph& branch = node.subgraph(*node.inputs[0]->scalar() != 0 ? "then_branch" : "else_branch");
  // A malformed branch is left for the shape rule to report.
  if (std::ssize(branch.inputs()) != node.capture_count || branch.outputs().size() != node.outputs.size())
    return {};

  std::vector<Edge*> moved(branch.edge_count());
  for (int i = 0; i < node.capture_count; ++i) moved[branch.inputs()[i]->id] = capture(node, node.inputs, i);
  const auto move_all = [&](std::vector<Edge*> edges) {
    for (Edge*& edge : edges) {
      if (edge == nullptr) continue;
      if (moved[edge->id] == nullptr) {
        moved[edge->id] = graph.add_constant(*edge->constant, edge->name);
        moved[edge->id]->unrounded = edge->unrounded;
      }
      edge = moved[edge->id];
    }
    return edges;
  };
  for (const Assumption& assumption : branch.assumptions()) graph.add_assumption(assumption);
  for (Node* inner : branch.nodes()) {
    Node* adopted = graph.adopt_node(*inner, move_all(inner->inputs), &node);
    adopted->provider = inner->provider;
    for (size_t i = 0; i < inner->outputs.size(); ++i) {
      moved[inner->outputs[i]->id] = adopted->outputs[i];
      if (is_region(*adopted)) adopted->outputs[i]->type = inner->outputs[i]->type;
    }
  }
  return move_all(branch.outputs());
}

}  // namespace sardonyx
