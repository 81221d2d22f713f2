#include "providers/cpu/half_caches.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/region.h"
#include "optimize/halves.h"
#include "providers/cpu/cache_readers.h"

namespace sardonyx {
namespace {

/// The half that this float was cast from, or null.
Edge* half_source(const Edge* edge) {
  const Node* cast =
      edge != nullptr && edge->type.element == ElementType::kFloat ? edge->made_by("Cast") : nullptr;
  return cast != nullptr && runs_on_cpu(*cast) && is_half_tensor(cast->inputs[0]) ? cast->inputs[0] : nullptr;
}

/// Whether the use rounds a value that the model itself declares to be of this type.
bool rounds_to(ElementType half, const Use& use) {
  const Edge* result = use.node->output();
  return wide_origin(result) != nullptr && result->type.element == half && runs_on_cpu(*use.node);
}

/// Whether the float is a half in the model, and its readers would take it as one.
bool may_be_half(const Edge& present, ElementType half, bool must_be_rounded) {
  const auto rounds = [&](const Use& use) { return rounds_to(half, use); };
  const auto takes_half = [&](const Use& use) {
    const Edge* next = present_of(use);
    return rounds(use) || reads_shape(use) ||
           (reads_as_cache(use) && (next == nullptr || may_be_half(*next, half, next->is_used())));
  };
  return present.output_refs == 0 && std::ranges::all_of(present.uses, takes_half) &&
         (!must_be_rounded || std::ranges::any_of(present.uses, rounds));
}

/// The node that makes `present` now makes a half.
void drop_roundings(Graph& graph, Edge* present, ElementType half) {
  Type type = present->type;
  type.element = half;
  Graph::set_type(present, std::move(type));
  for (const Use& use : std::vector(present->uses)) {
    if (Edge* next = present_of(use)) drop_roundings(graph, next, half);
    if (!rounds_to(half, use)) continue;
    graph.replace(use.node->output(), present);
    graph.erase_if_unused(use.node);
  }
}

void read_half(Graph& graph, Node& node, int input, Edge* half) {
  Node* cast = node.inputs[input]->producer;
  graph.set_input(&node, input, half);
  graph.erase_if_unused(cast);
}

void keep_in_attention(Graph& graph, Node& node, int input) {
  Edge* past = half_source(node.inputs[input]);
  if (past == nullptr || !reads_as_cache({&node, input})) return;
  Edge* present = present_of({&node, input});
  if (present != nullptr && !may_be_half(*present, past->type.element, present->is_used())) return;
  read_half(graph, node, input, past);
  if (present != nullptr) drop_roundings(graph, present, past->type.element);
}

/// The node appends its second input to its first.
void keep_in_append(Graph& graph, Node& node) {
  Edge* past = half_source(node.inputs[0]);
  Edge* present = node.output();
  if (past == nullptr || past->constant || !may_be_half(*present, past->type.element, true)) return;
  const ElementType half = past->type.element;
  read_half(graph, node, 0, past);
  Edge* added = Builder(graph, node).narrow(node.inputs[1], half);
  added->type.shape = node.inputs[1]->type.shape;
  graph.set_input(&node, 1, added);
  drop_roundings(graph, present, half);
}

}  // namespace

void keep_caches_half(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->erased || is_region(*node) || !runs_on_cpu(*node)) continue;
    for (const Subgraph& subgraph : node->subgraphs) keep_caches_half(*subgraph.graph);
    const bool joins_cache = node->is("Concat") && node->inputs.size() == 2 &&
                             std::ranges::any_of(node->output()->uses, reads_as_cache);
    if (joins_cache || node->is("TensorScatter")) keep_in_append(graph, *node);
    for (int i = 0; i < std::ssize(node->inputs); ++i) keep_in_attention(graph, *node, i);
  }
}

}  // namespace sardonyx
