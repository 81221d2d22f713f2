#include "providers/vulkan/operators.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "optimize/halves.h"

namespace sardonyx::vulkan {
namespace {

template <class Test>
Objection object_to_inputs(const Node& node, const Test& is_unfit) {
  const Operator& op = *find_operator(*node.op);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != nullptr && !op.reads_on_host(i) && is_unfit(node.inputs[i]->type.element)) {
      return format("its shader does not compute with {}", node.inputs[i]->type.element);
    }
  }
  return std::nullopt;
}

}  // namespace

const Operator* find_operator(const OpDef& op) {
  // Never destroyed, so that a session may be made while the process exits.
  static const auto* const by_op = [] {
    auto* made = new std::unordered_map<const OpDef*, const Operator*>;
    for (const std::span<const Operator> family :
         {attention_operators(), elementwise_operators(), movement_operators(), normalization_operators(),
          product_operators(), reduction_operators(), indexing_operators(), recurrent_operators(),
          sampling_operators(), sorting_operators(), block_operators(), group_query_operators(),
          multi_head_operators(), window_operators()}) {
      for (const Operator& row : family) made->emplace(find_op(row.name), &row);
    }
    return made;
  }();
  const auto found = by_op->find(&op);
  return found != by_op->end() ? found->second : nullptr;
}

Objection unless_floats(const Node& node) {
  return object_to_inputs(node, [](ElementType type) { return !computes_in_float(type); });
}

Objection if_doubles(const Node& node) {
  return object_to_inputs(node, [](ElementType type) { return type == ElementType::kDouble; });
}

Objection if_outputs_after_first_are_used(const Node& node, std::string_view what) {
  if (std::none_of(node.outputs.begin() + 1, node.outputs.end(), std::mem_fn(&Edge::is_used)))
    return std::nullopt;
  return format("its shader does not give {}", what);
}

Objection if_output_is_used(const Node& node, size_t output, std::string_view what) {
  if (output >= node.outputs.size() || !node.outputs[output]->is_used()) return std::nullopt;
  return format("its shader does not give {}", what);
}

}  // namespace sardonyx::vulkan
