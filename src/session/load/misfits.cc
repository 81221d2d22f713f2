#include "session/load/misfits.h"

#include "session/load/pipeline.h"

namespace sardonyx {

std::optional<std::string> find_misfit(const ModelFile& source, const Options& options,
                                       std::span<const Value> inputs) {
  ParsedModel parsed(source);
  const auto model = onnx::import_model(parsed.proto, parsed.bytes, import_settings(parsed, options));
  Graph& graph = model->graph;
  for (Node* node : graph.nested_nodes())
    node->name = name_of(*node);  // As the steps of a program are named.
  for (size_t i = 0; i < inputs.size(); ++i) {
    Edge* input = graph.inputs()[i];
    if (!input->type.is_tensor() || inputs[i].kind() != Value::Kind::kTensor) continue;
    // A few elements may be sizes or a condition. A scalar input takes one element of any rank.
    const Tensor given = input->type.rank() == 0 ? inputs[i].tensor().reshaped({}) : inputs[i].tensor();
    if (given.size() <= Type::kMostContent) {
      graph.replace(input, graph.add_constant(given.clone()));
    } else {
      input->type = Type::of(given);
    }
  }
  try {
    Optimizer({.level = OptimizationLevel::kBasic, .folds_weights = false}, model->symbols, parsed.bytes)
        .settle_plainly(graph);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) return error.what();
  }
  return std::nullopt;
}

}  // namespace sardonyx
