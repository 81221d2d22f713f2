#pragma once

#include <memory>
#include <vector>

#include "graph/run_context.h"
#include "runtime/program.h"
#include "sardonyx/session.h"
#include "tensor/device_memory.h"

namespace sardonyx {

/// What a step has thrown, with the step's name and inputs.
class StepError : public Error {
 public:
  using Error::Error;
};

/// The program was optimised for other shapes than those of this run.
class BrokenAssumption : public Error {
 public:
  using Error::Error;
};

/// One caller's shapes, bindings and buffers for a program. A step is bound again only when the shapes or
/// deciding values of its inputs have changed, right before it runs: so shapes may depend on data.
class Runner {
 public:
  Runner(const Program& program, RunContext& context);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// The value's elements must stay in place until the outputs have been taken. A tensor that lies in another
  /// space than the program reads it in is copied.
  void set_input(size_t i, const Value& value) {
    has_new_inputs_ = true;
    if (kHasDevices && (device_slots_ || is_on_device(value))) return set_input_anywhere(i, value);
    cells_[program_.inputs[i]].assign(value);
  }
  /// Has the main program's next runs leave out what only the other outputs need. None stands for all.
  void select_outputs(const std::vector<Request::Output>& outputs);
  /// False if the inputs that are set show that the output will have another type or shape.
  bool may_give(size_t output, const Tensor& like);
  /// Has the next run make the output in that dense tensor, if it can. The tensor must last until `release`.
  void set_destination(size_t output, const Tensor& destination);
  /// Devices may still be at work afterwards: see `RunContext::devices`.
  void run();
  /// It may borrow from an input or from this runner: keep it with `retained`.
  const Value& output(size_t i) const { return cells_[program_.outputs[i]].value(); }
  size_t output_count() const { return program_.outputs.size(); }

  /// Lets go of the inputs and results of the last run. The devices must have finished, unless it has failed.
  void release();

 private:
  struct StepState;

  void add_device_slots();
  void set_input_anywhere(size_t i, const Value& value);
  const SymbolValues& symbol_values();
  void mark_needed_steps();
  void check_assumptions();
  static void bind(StepState& state);
  static void execute(StepState& state);

  const Program& program_;
  RunContext& context_;
  std::vector<Block> slots_;
  /// Null if no value lies on a device. Its type is erased, so a build without devices has no code to free
  /// it.
  std::shared_ptr<const void> device_slots_;
  std::vector<Cell> cells_;
  std::vector<Cell*> transient_cells_;
  std::vector<StepState> steps_;
  bool has_new_inputs_ = true;
};

}  // namespace sardonyx
