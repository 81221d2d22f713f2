#include "graph/evaluate.h"

#include <utility>

#include "base/float_mode.h"
#include "graph/kernel.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// A kernel pays beforehand for the work that its sizes promise. If it takes more, as a slow one or one whose
/// work depends on the data may, it pays as it checks for a stop, which it does by the work that it has done.
class WorkMeter final : public StopSignal {
 public:
  explicit WorkMeter(double* allowance) : allowance_(allowance) {}

  void start(const Kernel& kernel, const Args& args, const NumericShapes& shapes) {
    constexpr double kFlopsPerCycle = 4;
    // Shapes hang on small results, so those cost nothing.
    constexpr double kFreeWork = 1 << 10;
    if (allowance_ == nullptr || shapes.all_empty) return;
    prepaid_ = kernel.flops(args) / kFlopsPerCycle;
    for (const Cell* cell : args.input_cells()) {
      if (cell != nullptr) prepaid_ += static_cast<double>(cell->value().tensor().byte_size());
    }
    for (Cell* cell : shapes.shaped_outputs) prepaid_ += static_cast<double>(cell->tensor().byte_size());
    if (prepaid_ > kFreeWork) pay(prepaid_);
    args.workspace().set_stop_signal(this);
  }

  void check(bool /*on_caller*/) override {
    constexpr double kCyclesBetweenChecks = 2e6;
    prepaid_ -= kCyclesBetweenChecks;
    if (prepaid_ < 0) pay(-std::exchange(prepaid_, 0));
  }

 private:
  void pay(double work) {
    if (work > *allowance_) throw OutOfWork{};
    *allowance_ -= work;
  }

  double* allowance_;
  double prepaid_ = 0;
};

}  // namespace

std::vector<Value> evaluate(const OpDef& op, const Kernel& kernel, const std::vector<Value>& inputs,
                            size_t output_count, double* allowance) {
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
  WorkMeter meter(allowance);
  const Args args(input_cells, output_cells, workspace);
  const NumericShapes shapes = infer_numerically(kernel, args);
  if (op.has(kView)) {
    output_cells[0]->share_elements(args.input(0));
  } else {
    meter.start(kernel, args, shapes);
    for (Cell* cell : shapes.shaped_outputs) cell->place();
    if (!shapes.all_empty) {
      std::unique_ptr<Binding> binding;
      kernel.bind(args, binding);
      kernel.run(binding.get(), args);
    }
  }
  return transformed(output_cells, [](const Cell* cell) { return retained(cell->value()); });
}

Tensor converted(const Tensor& tensor, ElementType to) {
  if (tensor.type() == to) return tensor;
  const OpDef& cast = *find_op("Cast");
  return evaluate(cast, *cast.create({{"to", static_cast<int64_t>(to)}}), {tensor}, 1)[0].tensor();
}

}  // namespace sardonyx
