#include "providers/cpu/rows/early_values.h"

#include <algorithm>

#include "graph/custom_op.h"
#include "providers/cpu/cache_readers.h"
#include "providers/cpu/rows/row_flow.h"

namespace sardonyx::rows {
namespace {

/// How many nodes may lie between an Expand and the reader of a mask.
constexpr int kLongestChain = 6;

bool is_foreseeable(const Node& node) {
  const std::optional<Dims>& sizes = node.output()->type.content;
  return node.op->has(kReadsShapeOnly) && sizes && std::ranges::all_of(*sizes, &Dim::follows_from_inputs);
}

bool can_be_copied(const Node& node) {
  return node.inferred && runs_on_cpu(node) && node.subgraphs.empty() && !is_custom(*node.op) &&
         (!node.op->has(kRandom) || node.is("sardonyx.UnmaskedTokens") ||
          node.is("sardonyx.ForeseenSizes")) &&
         !does_heavy_work(node);
}

/// The operands that the value only broadcasts, or combines element by element.
std::vector<Edge*> broadcast_operands(const Edge& value, int depth) {
  const Node* node = value.producer;
  if (node == nullptr || depth == kLongestChain || !(node->is("Expand") || node->op->has(kElementwise)))
    return {};
  std::vector<Edge*> operands = node->is("Expand") ? std::vector{node->inputs[0]} : node->inputs;
  const auto has_shape = [](const Edge* operand) { return operand != nullptr && operand->type.shape; };
  return std::ranges::all_of(operands, has_shape) ? operands : std::vector<Edge*>();
}

bool varies_along(const Edge& value, int axis_from_end, int depth) {
  if (size_along(value, value.type.rank() - axis_from_end) == 1) return false;
  const std::vector<Edge*> operands = broadcast_operands(value, depth);
  return operands.empty() || std::ranges::any_of(operands, [&](const Edge* operand) {
           return varies_along(*operand, axis_from_end, depth + 1);
         });
}

}  // namespace

EarlyValues::EarlyValues(const Graph& graph) : depths_(graph.edge_count()), reads_input_(graph.edge_count()) {
  for (const Edge* input : graph.inputs()) reads_input_[input->id] = true;
  for (const Node* node = graph.first(); node != nullptr; node = node->next) {
    int depth = can_be_copied(*node) ? 0 : kLate;
    bool reads_input = false;
    for (const Edge* input : node->inputs) {
      if (input == nullptr || is_foreseeable(*node)) continue;
      depth = std::max(depth, depths_[input->id] + 1);
      reads_input = reads_input || reads_input_[input->id];
    }
    for (const Edge* output : node->outputs) {
      depths_[output->id] = depth;
      reads_input_[output->id] = reads_input;
    }
  }
}

bool EarlyValues::has_unexpanded(const Edge& value, int depth) const {
  const std::vector<Edge*> operands = broadcast_operands(value, depth);
  if (operands.empty()) return has(&value);
  return can_be_copied(*value.producer) && std::ranges::all_of(operands, [&](const Edge* operand) {
           return has_unexpanded(*operand, depth + 1);
         });
}

bool varies_along(const Edge& value, int axis_from_end) { return varies_along(value, axis_from_end, 0); }

Hoister::Hoister(Graph& graph, Node& anchor) : builder_(graph, anchor) {
  for (const Node* node = anchor.previous; node != nullptr; node = node->previous) before_.insert(node);
}

Edge* Hoister::hoisted(Edge* value) {
  if (value == nullptr || precedes(*value)) return value;
  if (copies_.contains(value)) return copies_[value];
  const Node& node = *value->producer;
  const auto is_at_hand = [&](const Edge* input) { return precedes(*input); };
  if (is_foreseeable(node) && !std::ranges::all_of(node.inputs, is_at_hand)) {
    return copies_[value] = builder_.emit("sardonyx.ForeseenSizes", {},
                                          {{"sizes", Type::tensor(ElementType::kInt64, value->type.content)},
                                           {"scalar", int64_t{value->type.rank() == 0}}});
  }
  const std::vector<Edge*> inputs = transformed(node.inputs, [&](Edge* input) { return hoisted(input); });
  const std::vector<Edge*> outputs =
      builder_.emit_many(short_name(*node.op), inputs, node.outputs.size(), node.attributes);
  outputs.front()->producer->name = name_of(node);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i]->type = node.outputs[i]->type;
    copies_[node.outputs[i]] = outputs[i];
  }
  return copies_[value];
}

Edge* Hoister::unexpanded(Edge* value) {
  Edge*& result = unexpanded_[value];
  if (result == nullptr) result = unexpanded(value, 0);
  return result;
}

Edge* Hoister::unexpanded(Edge* value, int depth) {
  const std::vector<Edge*> operands = broadcast_operands(*value, depth);
  if (operands.empty()) return hoisted(value);
  const Node& node = *value->producer;
  const std::vector<Edge*> small =
      transformed(operands, [&](Edge* operand) { return unexpanded(operand, depth + 1); });
  if (!node.is("Expand")) return builder_.repeat(node, small);
  const int added = value->type.rank() - operands[0]->type.rank();
  return added == 0 ? small[0] : builder_.emit("Unsqueeze", {small[0], builder_.ints(numbers_below(added))});
}

}  // namespace sardonyx::rows
