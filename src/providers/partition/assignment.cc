#include "providers/partition/assignment.h"

#include <algorithm>

#include "graph/region.h"
#include "providers/partition/islands.h"
#include "providers/selection/failure.h"

namespace sardonyx {
namespace {

constexpr std::string_view kShapeArithmetic = "shape arithmetic runs on the host";
constexpr std::string_view kControlFlow = "control flow is steered by the host";
constexpr std::string_view kInvalid =
    "its inputs do not fit it, so it only reports an error if its branch is taken";
constexpr std::string_view kIsland =
    "copying its values to the device and back would cost more than computing them here";

bool is_small(const Edge* edge) {
  return edge->type.has_fixed_shape() && estimated_elements(edge->type) <= Type::kMostContent;
}

/// Such as the positions of a text's tokens.
bool is_list_of_indices(const Edge* edge) {
  const Type& type = edge->type;
  return (type.element == ElementType::kInt64 || type.element == ElementType::kInt32) && type.shape &&
         std::ranges::count(*type.shape, Dim(1)) + 1 >= type.rank();
}

/// `sizes` marks, by id, the edges that follow from shapes and constants alone.
bool is_shape_arithmetic(const Node& node, const std::vector<bool>& sizes) {
  if (node.op->has(kReadsShapeOnly)) return true;
  const auto is_size = [&](const Edge* input) { return input != nullptr && sizes[input->id]; };
  const auto is_steady = [&](const Edge* input) {
    return input == nullptr || input->constant || is_size(input);
  };
  return !node.op->has(kRandom) && node.subgraphs.empty() && std::ranges::all_of(node.inputs, is_steady) &&
         (std::ranges::all_of(node.outputs, is_small) ||
          (std::ranges::any_of(node.inputs, is_size) &&
           std::ranges::all_of(node.outputs, is_list_of_indices)));
}

/// The same, and marks the node's outputs.
bool follow_sizes(const Node& node, std::vector<bool>& sizes) {
  const bool computes_sizes = is_shape_arithmetic(node, sizes);
  for (const Edge* output : node.outputs) sizes[output->id] = computes_sizes || output->type.content;
  return computes_sizes;
}

class Assigner {
 public:
  explicit Assigner(const Candidates& candidates) : candidates_(candidates) {}

  void assign(Graph& graph, std::vector<bool> sizes) {
    for (Node* node = graph.first(); node != nullptr; node = node->next) {
      const bool computes_sizes = follow_sizes(*node, sizes);
      if (is_region(*node)) {
        explain_contents(*node);
        continue;
      }
      offer(*node);
      if (node->provider != &candidates_.cpu) {
        explain_contents(*node);
        continue;
      }
      if (computes_sizes) mark_host_work(*node, kShapeArithmetic);
      if (!node->inferred) mark_host_work(*node, kInvalid);
      if (!node->subgraphs.empty()) mark_host_work(*node, kControlFlow);
      for (const Subgraph& subgraph : node->subgraphs)
        assign(*subgraph.graph, captured_sizes(*node, *subgraph.graph, sizes));
    }
    if (!candidates_.may_fall_back_on_cpu) return;
    for (const auto& provider : candidates_.accelerators) dissolve_islands(graph, *provider, sizes);
  }

  Verdicts verdicts;

 private:
  void offer(Node& node) {
    for (const auto& provider :
         node.inferred ? candidates_.accelerators : decltype(candidates_.accelerators)()) {
      if (!refuses(*provider, node)) {
        node.provider = provider.get();
        return;
      }
    }
    node.provider = &candidates_.cpu;
  }

  bool refuses(const Provider& provider, const Node& node) {
    std::optional<std::string> reason = blaming(provider, [&] { return provider.decline(node); });
    if (reason) verdicts[&node].refusals.push_back({&provider, std::move(*reason)});
    return reason.has_value();
  }

  /// The nodes inside go with their owner. Those of a region were not offered to earlier providers yet.
  void explain_contents(const Node& owner) {
    for (const Subgraph& subgraph : owner.subgraphs) {
      for (Node* node = subgraph.graph->first(); node != nullptr; node = node->next) {
        node->provider = owner.provider;
        for (const auto& earlier : candidates_.accelerators) {
          if (!is_region(owner) || !node->inferred || earlier.get() == owner.provider) break;
          refuses(*earlier, *node);
        }
        explain_contents(*node);
      }
    }
  }

  void mark_host_work(const Node& node, std::string_view work) {
    if (!candidates_.accelerators.empty()) verdicts[&node].host_work = work;
  }

  static std::vector<bool> captured_sizes(const Node& node, const Graph& subgraph,
                                          const std::vector<bool>& outer) {
    std::vector<bool> sizes(subgraph.edge_count());
    for (int i = 1; i <= node.capture_count; ++i)
      sizes[subgraph.inputs().end()[-i]->id] = outer[node.inputs.end()[-i]->id];
    return sizes;
  }

  bool fell_back_on_cpu(const Node* node) const {
    const auto verdict = verdicts.find(node);
    return verdict != verdicts.end() && node->provider == &candidates_.cpu && verdict->second.is_fallback();
  }

  void dissolve_islands(const Graph& graph, const Provider& provider, const std::vector<bool>& sizes) {
    for (const Group& island :
         costly_islands(graph, provider, [&](const Node* node) { return fell_back_on_cpu(node); })) {
      for (Node* node : island) {
        node->provider = &candidates_.cpu;
        verdicts[node].refusals.push_back({&provider, std::string(kIsland)});
        if (is_shape_arithmetic(*node, sizes)) mark_host_work(*node, kShapeArithmetic);
      }
    }
  }

  const Candidates& candidates_;
};

}  // namespace

Verdicts assign_providers(Graph& graph, const Candidates& candidates) {
  graph.erase_unused();
  Assigner assigner(candidates);
  assigner.assign(graph, std::vector<bool>(graph.edge_count()));
  return std::move(assigner.verdicts);
}

std::unordered_set<const Node*> shape_arithmetic_of(const Graph& graph) {
  std::unordered_set<const Node*> nodes;
  std::vector<bool> sizes(graph.edge_count());
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    if (follow_sizes(*node, sizes)) nodes.insert(node);
  }
  return nodes;
}

}  // namespace sardonyx
