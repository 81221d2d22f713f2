#include "providers/partition/islands.h"

#include <algorithm>

namespace sardonyx {
namespace {

constexpr double kTypicalSize = 128;
constexpr double kTypicalElements = 16 << 10;

// The unit of cost is the CPU's pass over one element. A copy reads and writes it, on its way through a bus.
constexpr double kCopyCost = 2;

/// Such an operator sums many products into each element, which is what accelerators are for.
bool multiplies_matrices(const Node& node) {
  constexpr std::string_view kFamilies[] = {"Conv",        "MatMul", "Gemm", "Linear", "Attention",
                                            "Contraction", "LSTM",   "GRU",  "RNN"};
  return std::ranges::any_of(kFamilies, [&](std::string_view family) {
    return node.op->name.find(family) != std::string_view::npos;
  });
}

double elements_of(const std::vector<Edge*>& edges) {
  double total = 0;
  for (const Edge* edge : edges) total += estimated_elements(edge->type);
  return total;
}

/// A pass over the largest value that the node reads or makes.
double cost_on_cpu(const Node& node) {
  if (node.op->has(kView | kReadsShapeOnly)) return 0;
  double elements = elements_of(node.outputs);
  if (node.op->has(kMovesData)) return elements;
  for (const Edge* input : node.inputs) {
    if (input != nullptr) elements = std::max(elements, estimated_elements(input->type));
  }
  return elements;
}

bool is_worth_copies(const Group& group, const Border& border) {
  double saved = 0;
  for (const Node* node : group) {
    if (multiplies_matrices(*node) || !node->subgraphs.empty()) return true;
    saved += cost_on_cpu(*node);
  }
  return saved > kCopyCost * (elements_of(border.inputs) + elements_of(border.outputs));
}

}  // namespace

double estimated_elements(const Type& type) {
  if (!type.shape) return kTypicalElements;
  double elements = 1;
  for (const Dim& size : *type.shape) elements *= size.estimate(kTypicalSize);
  return elements;
}

std::vector<Group> costly_islands(const Graph& graph, const Provider& provider,
                                  FunctionRef<bool(const Node*)> fell_back) {
  const auto comes_from_there = [&](const Edge* input) { return fell_back(input->producer); };
  const auto goes_there = [&](const Edge* output) {
    return std::ranges::any_of(output->uses, [&](const Use& use) { return fell_back(use.node); });
  };
  std::vector<Group> groups = connected_groups(graph, provider);
  std::erase_if(groups, [&](const Group& group) {
    const Border border = border_of(group);
    const bool is_island = std::ranges::any_of(border.inputs, comes_from_there) ||
                           std::ranges::any_of(border.outputs, goes_there);
    return !is_island || is_worth_copies(group, border);
  });
  return groups;
}

}  // namespace sardonyx
