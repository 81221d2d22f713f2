#include "providers/vulkan/half_tensors.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "optimize/halves.h"
#include "providers/widen_halves.h"

namespace sardonyx::vulkan {
namespace {

/// The half that the provider casts to this float, or null.
Edge* half_source(const Edge* edge, const Provider& provider) {
  const Node* cast =
      edge != nullptr && edge->type.element == ElementType::kFloat ? edge->made_by("Cast") : nullptr;
  return cast != nullptr && cast->provider == &provider && is_half_tensor(cast->inputs[0]) ? cast->inputs[0]
                                                                                           : nullptr;
}

/// Drops the casts around both caches, if the presents are only rounded back to the type of the pasts.
void keep_caches_half(Graph& graph, Node& node) {
  const auto [first_past, first_present, count] = node.op->signature.caches;
  if (std::ssize(node.outputs) < first_present + count) return;
  for (int i = 0; i < count; ++i) {
    const Edge* past = half_source(node.input(first_past + i), *node.provider);
    const Edge& present = *node.outputs[first_present + i];
    if (past == nullptr || present.type.rank() != 4) return;
    const auto rounds = [&](const Use& use) {
      const Edge* result = use.node->output();
      return wide_origin(result) != nullptr && result->type.element == past->type.element;
    };
    // A thread writes a word, so a head must be whole words.
    const Dim& size = present.type.shape->back();
    if (floor_div(size, 2) * 2 != size || !present.is_used() || present.output_refs > 0 ||
        !std::ranges::all_of(present.uses, rounds))
      return;
  }
  for (int i = 0; i < count; ++i) {
    Node* cast = node.inputs[first_past + i]->producer;
    Edge* present = node.outputs[first_present + i];
    Type type = present->type;
    type.element = cast->inputs[0]->type.element;
    graph.set_input(&node, first_past + i, cast->inputs[0]);
    graph.erase_if_unused(cast);
    Graph::set_type(present, std::move(type));
    for (const Use& use : std::vector(present->uses)) {
      graph.replace(use.node->output(), present);
      graph.erase_if_unused(use.node);
    }
  }
}

void drop_casts(Graph& graph, const Provider& provider, bool half_storage) {
  for (Node* node : graph.nodes()) {
    if (node->erased) continue;
    for (const Subgraph& subgraph : node->subgraphs) drop_casts(*subgraph.graph, provider, half_storage);
    if (node->provider != &provider) continue;
    if (half_storage && node->is("microsoft.GroupQueryAttention")) keep_caches_half(graph, *node);
    const Edge* weight = half_source(node->output(), provider);
    if (weight == nullptr || !weight->constant) continue;
    graph.replace(node->output(), graph.add_constant(converted(*weight->constant, ElementType::kFloat)));
    graph.erase_if_unused(node);
  }
}

}  // namespace

void lower_halves(Graph& graph, const Provider& provider, Optimizer& optimizer, bool half_storage) {
  widen_halves(graph, provider, optimizer, half_storage);
  drop_casts(graph, provider, half_storage);
}

}  // namespace sardonyx::vulkan
