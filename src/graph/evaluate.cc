#include "graph/evaluate.h"

#include "base/float_mode.h"
#include "graph/kernel.h"
#include "tensor/values.h"

namespace sardonyx {

std::vector<Value> evaluate(const OpDef& op, const Kernel& kernel, const std::vector<Value>& inputs,
                            size_t output_count, StopSignal* stop) {
  std::vector<Cell> cells(inputs.size() + output_count);
  std::vector<Cell*> input_cells(inputs.size());
  std::vector<Cell*> output_cells(output_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].kind() == Value::Kind::kNone) continue;
    const bool is_read = inputs[i].kind() == Value::Kind::kTensor && !(op.has(kView) && i == 0);
    cells[i].assign(is_read ? aligned(inputs[i].tensor()) : inputs[i]);
    input_cells[i] = &cells[i];
  }
  for (size_t i = 0; i < output_count; ++i) output_cells[i] = &cells[inputs.size() + i];

  const FloatModeScope mode(false);
  Workspace workspace;
  workspace.set_stop_signal(stop);
  const Args args(input_cells, output_cells, workspace);
  const NumericShapes shapes = infer_numerically(kernel, args);
  if (op.has(kView)) {
    output_cells[0]->share_elements(args.input(0));
  } else {
    for (Cell* cell : shapes.shaped_outputs) cell->place();
    if (!shapes.all_empty) {
      std::unique_ptr<Binding> binding;
      kernel.bind(args, binding);
      kernel.run(binding.get(), args);
    }
  }
  std::vector<Value> results;
  results.reserve(output_count);
  for (const Cell* cell : output_cells) results.push_back(retained(cell->value()));
  return results;
}

}  // namespace sardonyx
