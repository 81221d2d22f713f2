#include "optimize/halves.h"

#include <algorithm>

#include "graph/evaluate.h"

namespace sardonyx {
namespace {

bool has_float_form(const Edge* edge) {
  return edge != nullptr && (edge->unrounded || wide_origin(edge) != nullptr);
}

}  // namespace

Edge* wide_origin(const Edge* edge) {
  const Node* cast = is_half_tensor(edge) ? edge->made_by("Cast") : nullptr;
  if (cast == nullptr || !cast->attributes.flag("implicit")) return nullptr;
  return is_half_tensor(cast->inputs[0]) ? nullptr : cast->inputs[0];
}

bool casts_half_to_itself(const Node& node) {
  return node.is("Cast") && is_half_tensor(node.inputs[0]) &&
         node.attributes.element_type("to") == node.inputs[0]->type.element;
}

bool is_rounded(const Edge* edge) {
  while (edge->producer != nullptr && edge->producer->op->has(kMovesData)) {
    const std::vector<Edge*>& inputs = edge->producer->inputs;
    if (std::ranges::count_if(inputs, is_half_tensor) != 1) return false;
    edge = *std::ranges::find_if(inputs, is_half_tensor);
  }
  return !has_float_form(edge) && (edge->producer == nullptr || edge->producer->op->has(kTakesHalves));
}

bool needs_widening(const Node& node) {
  if (node.is("Cast"))
    return has_float_form(node.inputs[0]) && kFloats.contains(node.attributes.element_type("to"));
  if (node.op->has(kTakesHalves) || !node.subgraphs.empty()) return false;
  if (!node.op->has(kMovesData | kReadsShapeOnly)) return std::ranges::any_of(node.inputs, is_half_tensor);
  // Moving data works in any width, but should not force a value that is already wide to be narrowed.
  const auto is_container = [](const Edge* edge) { return edge != nullptr && !edge->type.is_tensor(); };
  return std::ranges::any_of(node.inputs, has_float_form) &&
         std::ranges::none_of(node.inputs, is_container) && std::ranges::none_of(node.outputs, is_container);
}

bool is_discontinuous(const Node& node) {
  return node.output()->type.element == ElementType::kBool || node.is_any("Floor|Ceil|Round|Sign|Mod");
}

Tensor widened_constant(const Node& node, const Edge& input) {
  return converted(is_discontinuous(node) ? *input.constant : input.value(), ElementType::kFloat);
}

}  // namespace sardonyx
