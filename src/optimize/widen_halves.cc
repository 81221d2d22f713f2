#include "optimize/widen_halves.h"

#include <algorithm>

#include "graph/builder.h"
#include "tensor/element_types.h"

namespace sardonyx {
namespace {

bool is_half_tensor(const Edge* edge) {
  return edge != nullptr && edge->type.is_tensor() && is_half(edge->type.element);
}

/// The float value that an earlier widening cast this edge down from, or null.
Edge* wide_origin(const Edge* edge) {
  const Node* cast = is_half_tensor(edge) ? edge->made_by("Cast") : nullptr;
  return cast != nullptr && cast->attributes.flag("implicit") ? cast->inputs[0] : nullptr;
}

/// Such a node must see rounded operands: the floor of 10 * 0.1 is 1 in halves, but 0 if the product stays
/// wide.
bool is_discontinuous(const Node& node) {
  return node.output()->type.element == ElementType::kBool || node.is("Floor") || node.is("Ceil") ||
         node.is("Round") || node.is("Sign") || node.is("Mod");
}

}  // namespace

bool needs_widening(const Node& node) {
  if (node.is("Cast"))
    return wide_origin(node.inputs[0]) != nullptr && kFloats.contains(node.attributes.element_type("to"));
  if (node.op->has(kTakesHalves) || !node.subgraphs.empty()) return false;
  if (!node.op->has(kMovesData | kReadsShapeOnly)) return std::ranges::any_of(node.inputs, is_half_tensor);
  // Moving data works in any width, but should not force a value that is already wide to be narrowed.
  const auto is_container = [](const Edge* edge) { return edge != nullptr && !edge->type.is_tensor(); };
  return std::ranges::any_of(node.inputs, wide_origin) && std::ranges::none_of(node.inputs, is_container) &&
         std::ranges::none_of(node.outputs, is_container);
}

bool awaits_widening(const Node& node) {
  return wide_origin(node.output()) != nullptr &&
         std::ranges::any_of(node.output()->uses, [](const Use& use) {
           return use.node->op->has(kComposite) || needs_widening(*use.node);
         });
}

std::vector<Edge*> widen_halves(Graph& graph, Node& node) {
  if (!needs_widening(node)) return {};
  Builder builder(graph, node);
  std::vector<Edge*> inputs = node.inputs;
  for (Edge*& input : inputs) {
    if (!is_half_tensor(input)) continue;
    Edge* origin = wide_origin(input);
    if (origin == nullptr) {
      input = builder.cast(input, ElementType::kFloat);
    } else if (is_discontinuous(node)) {
      input = builder.cast(builder.cast(origin, input->type.element), ElementType::kFloat);
    } else {
      input = origin;
    }
  }
  std::vector<Edge*> outputs =
      builder.emit_many(short_name(*node.op), inputs, node.outputs.size(), node.attributes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_half_tensor(node.outputs[i]))
      outputs[i] = builder.narrow(outputs[i], node.outputs[i]->type.element);
  }
  return outputs;
}

}  // namespace sardonyx
