#include "optimize/constant_folding.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "tensor/element_types.h"

namespace sardonyx {
namespace {

// In bytes by which a result exceeds its inputs. Whatever is not folded is computed on each run.
constexpr double kSmallGrowth = 1 << 10;
constexpr double kMostGrowth = 64 << 20;
constexpr double kMostTotalGrowth = 1 << 30;

/// An output whose every element symbolic inference has worked out.
Edge* from_content(Graph& graph, const Type& type) {
  if (!type.content || !all_numbers(*type.content)) return nullptr;
  Tensor tensor(type.element, to_numbers(*type.shape));
  dispatch(kIndices + kBools, type.element, [&]<class T>() {
    std::ranges::transform(*type.content, tensor.data<T>(),
                           [](const Dim& dim) { return static_cast<T>(dim.number()); });
  });
  return graph.add_constant(std::move(tensor));
}

double bytes_of(const std::vector<Edge*>& edges) {
  double total = 0;
  for (const Edge* edge : edges) {
    if (edge == nullptr || !edge->type.shape) continue;
    auto bytes = static_cast<double>(size_of(edge->type.element));
    for (const Dim& size : *edge->type.shape) bytes *= size.estimate(1);
    total += bytes;
  }
  return total;
}

bool admit(const Node& node, FoldingLimits limits) {
  // Widening a weight may double it, however large it is.
  const double growth = bytes_of(node.outputs) - bytes_of(node.inputs) * (node.op->has(kInflates) ? 1 : 2);
  if (growth <= kSmallGrowth) return true;
  if (node.op->has(kInflates) && !limits.inflate) return false;
  if (growth > kMostGrowth || static_cast<double>(limits.inflated_bytes) + growth > kMostTotalGrowth)
    return false;
  limits.inflated_bytes += static_cast<int64_t>(growth);
  return true;
}

}  // namespace

std::vector<Edge*> fold_constants(Graph& graph, Node& node, FoldingLimits limits, const SourceBytes& source) {
  if (node.op->has(kRandom) || !node.subgraphs.empty()) return {};
  if (node.outputs.size() == 1) {
    if (Edge* constant = from_content(graph, node.output()->type)) return {constant};
  }
  const auto is_variable = [](const Edge* input) { return input != nullptr && !input->constant; };
  const auto is_container = [](const Edge* output) { return !output->type.is_tensor(); };
  if (std::ranges::any_of(node.inputs, is_variable) || std::ranges::any_of(node.outputs, is_container))
    return {};
  if (!admit(node, limits)) return {};

  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  for (const Edge* input : node.inputs)
    inputs.push_back(input != nullptr ? Value(*input->constant) : Value());
  std::vector<Value> results;
  try {
    results = evaluate(*node.op, node.kernel(), inputs, node.outputs.size());
  } catch (const Error&) {
    return {};  // The node may lie in a branch that is never taken. If it runs, it reports the error then.
  }
  for (const Edge* input : node.inputs) {
    if (input != nullptr) source.evict(input->constant->raw_data(), input->constant->byte_size());
  }
  std::vector<Edge*> constants;
  constants.reserve(results.size());
  for (const Value& result : results) {
    constants.push_back(result.kind() == Value::Kind::kTensor ? graph.add_constant(result.tensor())
                                                              : nullptr);
  }
  return constants;
}

}  // namespace sardonyx
