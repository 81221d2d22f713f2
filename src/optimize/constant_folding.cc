#include "optimize/constant_folding.h"

#include <algorithm>
#include <map>

#include "graph/evaluate.h"
#include "optimize/halves.h"
#include "tensor/element_types.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

// In bytes. Small results are folded whatever has been spent, since shapes hang on them.
constexpr double kSmall = 1 << 10;
constexpr double kMostGrowth = 64 << 20;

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

/// At most how many bytes the results take: their shapes may not be known, and strings have any length.
double result_bytes(const Node& node) {
  double longest_texts = 0;
  for (const Edge* input : node.inputs) {
    if (input == nullptr || input->constant->type() != ElementType::kString) continue;
    size_t longest = 0;
    for (const std::string& text : input->constant->values<std::string>())
      longest = std::max(longest, text.size());
    longest_texts += static_cast<double>(longest);
  }
  double total = 0;
  for (Edge* output : node.outputs) {
    const Type& type = output->type;
    // The worst is NonZero, with an index on each axis for each byte.
    const double bytes = type.has_fixed_shape() ? bytes_of({output}) : bytes_of(node.inputs) * 8 * kMaxRank;
    total += bytes * (type.element == ElementType::kString ? 1 + longest_texts / sizeof(std::string) : 1);
  }
  return total;
}

/// A half that was computed in float keeps that value too.
Edge* add_result(Graph& graph, const Edge& output, const Tensor& result) {
  if (!is_half_tensor(&output)) return graph.add_constant(result);
  Edge* constant = graph.add_constant(converted(result, output.type.element));
  if (result.type() == ElementType::kFloat) constant->unrounded = result;
  if (const Edge* origin = wide_origin(&output))
    constant->unrounded = converted(*origin->constant, ElementType::kFloat);
  return constant;
}

}  // namespace

FoldingBudget::FoldingBudget(const Graph& graph) {
  std::map<const void*, size_t> sizes;
  for (const Node* node : graph.nested_nodes()) {
    for (const Edge* input : node->inputs) {
      if (input != nullptr && input->constant && static_cast<double>(input->constant->byte_size()) > kSmall)
        sizes[input->constant->raw_data()] = input->constant->byte_size();
    }
  }
  for (const auto& [address, size] : sizes) {
    // A weight may be widened, transposed and scaled, in each of several branches.
    result_bytes += 16 * static_cast<double>(size);
    work += kWorkPerByte * static_cast<double>(size);
  }
}

Folded fold_constants(Graph& graph, Node& node, bool inflate, FoldingBudget& budget,
                      const SourceBytes& source) {
  if (node.op->has(kRandom) || !node.subgraphs.empty()) return {};
  if (node.outputs.size() == 1) {
    if (Edge* constant = from_content(graph, node.output()->type)) return {{constant}};
  }
  const auto is_variable = [](const Edge* input) { return input != nullptr && !input->constant; };
  const auto is_container = [](const Edge* output) { return !output->type.is_tensor(); };
  if (std::ranges::any_of(node.inputs, is_variable) || std::ranges::any_of(node.outputs, is_container))
    return {};

  // Widening a weight may double it, however large it is.
  const double growth = bytes_of(node.outputs) - bytes_of(node.inputs) * (node.op->has(kInflates) ? 1 : 2);
  if (growth > kSmall && ((node.op->has(kInflates) && !inflate) || growth > kMostGrowth)) return {};
  // However small, quantised weights wait for the rules that keep their product in integers.
  if (!inflate && node.is("DequantizeLinear") && node.output()->type.rank() >= 2) return {};
  const double bytes = node.op->has(kView) ? 0 : result_bytes(node);
  const bool is_small = bytes + bytes_of(node.inputs) <= kSmall;
  if (!is_small && (bytes > budget.result_bytes || (growth > kSmall && growth > budget.growth_bytes)))
    return {.is_over_budget = true};

  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  std::vector<Value> results;
  try {
    const bool widens = needs_widening(node);
    for (const Edge* input : node.inputs) {
      inputs.push_back(input == nullptr                  ? Value()
                       : widens && is_half_tensor(input) ? Value(widened_constant(node, *input))
                                                         : Value(*input->constant));
    }
    results = evaluate(*node.op, node.kernel(), inputs, node.outputs.size(), &budget.work);
  } catch (const OutOfWork&) {
    return {.is_over_budget = true};
  } catch (const Error&) {
    return {};  // The node may lie in a branch that is never taken. If it runs, it reports the error then.
  }
  if (growth > kSmall) budget.growth_bytes -= growth;
  budget.result_bytes -= bytes;
  for (const Edge* input : node.inputs) {
    if (input != nullptr) source.evict(input->constant->raw_data(), input->constant->byte_size());
  }
  std::vector<Edge*> constants;
  constants.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_tensor = results[i].kind() == Value::Kind::kTensor;
    constants.push_back(is_tensor ? add_result(graph, *node.outputs[i], results[i].tensor()) : nullptr);
  }
  return {std::move(constants)};
}

}  // namespace sardonyx
