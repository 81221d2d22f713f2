#include "session/load/misfits.h"

#include "session/load/pipeline.h"
#include "tensor/values.h"

namespace sardonyx {

namespace {

/// A few elements may be sizes or a condition.
bool may_decide_shapes(const Tensor& input) {
  return input.size() <= Type::kMostContent && input.type() != ElementType::kString;
}

}  // namespace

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
    // A scalar input takes one element of any rank.
    const Tensor given = input->type.rank() == 0 ? inputs[i].tensor().reshaped({}) : inputs[i].tensor();
    if (may_decide_shapes(given)) {
      graph.replace(input, graph.add_constant(given.copy_to({})));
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

std::string misfit_key(std::span<const Value> inputs) {
  std::string key;
  for (const Value& input : inputs) {
    key += to_text(input) + ';';
    if (input.kind() != Value::Kind::kTensor || !may_decide_shapes(input.tensor())) continue;
    const Tensor dense = input.tensor().copy_to({});
    key += std::string_view(static_cast<const char*>(dense.raw_data()), dense.byte_size());
  }
  return key;
}

}  // namespace sardonyx
