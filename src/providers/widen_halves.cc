#include "providers/widen_halves.h"

#include "graph/builder.h"
#include "optimize/halves.h"
#include "optimize/optimizer.h"

namespace sardonyx {
namespace {

Edge* widened_input(Builder& builder, const Node& node, Edge* input) {
  // What was a parameter, such as a bound or a scale, must stay a constant.
  if (input->constant && (input->unrounded || input->constant->size() <= Type::kMostContent))
    return builder.constant(widened_constant(node, *input));
  Edge* origin = wide_origin(input);
  if (origin == nullptr) return builder.cast(input, ElementType::kFloat);
  return is_discontinuous(node) ? builder.cast(builder.cast(origin, input->type.element), ElementType::kFloat)
                                : origin;
}

std::vector<Edge*> widen(Graph& graph, Node& node, bool reads_half_matrices) {
  const bool keeps_weights =
      reads_half_matrices && node.is("sardonyx.Linear") && is_half_matrix(node.inputs[1]);
  Builder builder(graph, node);
  std::vector<Edge*> inputs = node.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_half_tensor(inputs[i]) && !(keeps_weights && i == 1))
      inputs[i] = widened_input(builder, node, inputs[i]);
  }
  if (keeps_weights && inputs == node.inputs) return {};
  std::vector<Edge*> outputs =
      builder.emit_many(short_name(*node.op), inputs, node.outputs.size(), node.attributes);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (is_half_tensor(node.outputs[i]))
      outputs[i] = builder.narrow(outputs[i], node.outputs[i]->type.element);
  }
  return outputs;
}

}  // namespace

bool widen_halves(Graph& graph, const Provider& provider, Optimizer& optimizer, bool reads_half_matrices) {
  return optimizer.lower(graph, [&](Graph& owner, Node& node) {
    return node.provider == &provider && needs_widening(node) ? widen(owner, node, reads_half_matrices)
                                                              : std::vector<Edge*>();
  });
}

}  // namespace sardonyx
