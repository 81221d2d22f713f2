#include "runtime/runner.h"

#include <algorithm>
#include <list>
#include <ranges>
#include <utility>

#include "graph/custom_op.h"
#include "graph/device_slot.h"
#include "runtime/profiler.h"
#include "tensor/values.h"

namespace sardonyx {

struct Runner::StepState {
  StepState(const Program::Step& program_step, std::vector<Cell>& all_cells, RunContext& context)
      : step(&program_step),
        cells(cells_of(program_step, all_cells)),
        args(std::span(cells).first(step->inputs.size()), std::span(cells).subspan(step->inputs.size()),
             context.workspace, &context),
        is_view(step->op->has(kView)),
        follows_shapes(step->follows_shapes) {}

  static std::vector<Cell*> cells_of(const Program::Step& step, std::vector<Cell>& all_cells) {
    std::vector<Cell*> cells;
    for (const auto* numbers : {&step.inputs, &step.outputs}) {
      for (const int number : *numbers)
        cells.push_back(number != Program::kNone ? &all_cells[number] : nullptr);
    }
    return cells;
  }

  bool needs_binding() const {
    if (stale) return true;
    for (const auto& [cell, value] : deciding_values) {
      if (!identical(cell->tensor(), value)) return true;
    }
    return false;
  }

  /// In the model's own layout.
  std::vector<std::string> input_texts() const {
    std::vector<std::string> texts;
    for (int i = 0; i < args.input_count(); ++i) {
      Type type = args.has_input(i) ? Type::of(args.input_value(i)) : Type{};
      // A convolution's weights stay as they are.
      const bool is_image = type.rank() >= 3 && (variable[i] || step->op->has(kElementwise | kMovesData));
      if (step->moved_channels && is_image) {
        std::rotate(type.shape->begin() + 1, type.shape->end() - 1, type.shape->end());
        texts.push_back(to_text(type));
      } else {
        texts.push_back(args.has_input(i) ? to_text(args.input_value(i)) : "none");
      }
    }
    return texts;
  }

  const Program::Step* step;
  std::vector<Cell*> cells;
  Args args;
  bool is_view;
  bool follows_shapes;
  bool is_needed = true;
  bool stale = true;
  NumericShapes shapes;
  std::unique_ptr<Binding> binding;
  /// The inputs whose values decided the shapes, and what those were.
  std::vector<std::pair<Cell*, Tensor>> deciding_values;
  /// Which inputs are not constants.
  std::vector<bool> variable;
};

Runner::Runner(const Program& program, RunContext& context)
    : program_(program), context_(context), slots_(program.slot_sizes.size()), cells_(program.cells.size()) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!is_device(program.slot_spaces[i])) slots_[i].reserve(program.slot_sizes[i]);
  }
  for (size_t i = 0; i < cells_.size(); ++i) {
    const Program::CellPlan& plan = program.cells[i];
    cells_[i].wanted = plan.wanted;
    cells_[i].use_pool(&context.results);
    if (plan.slot != Program::kNone && !is_device(plan.space)) cells_[i].use_slot(&slots_[plan.slot]);
    if (plan.constant) cells_[i].assign(*plan.constant);
  }
  if (kHasDevices) add_device_slots();
  for (const int input : program.inputs) transient_cells_.push_back(&cells_[input]);
  steps_.reserve(program.steps.size());  // Cells point at the steps' flags.
  for (const Program::Step& step : program.steps) {
    StepState& state = steps_.emplace_back(step, cells_, context);
    for (const int input : step.inputs) {
      state.variable.push_back(input != Program::kNone && !program.cells[input].constant);
      if (state.variable.back()) cells_[input].add_watcher(&state.stale);
    }
    if (step.follows_shapes) continue;
    for (const int output : step.outputs) transient_cells_.push_back(&cells_[output]);
  }
}

Runner::~Runner() = default;

void Runner::add_device_slots() {
  const auto slots = std::make_shared<std::list<DeviceSlot>>();
  const auto add = [&](MemorySpace space, bool lends, size_t bytes) {
    device_slots_ = slots;
    return &slots->emplace_back(*context_.devices, space, lends, bytes);
  };
  std::vector<DeviceSlot*> shared(slots_.size());
  for (size_t i = 0; i < cells_.size(); ++i) {
    const auto& [constant, slot, wanted, space] = program_.cells[i];
    if (space.is_host() || space == kAnywhere || constant) continue;
    if (slot != Program::kNone && shared[slot] == nullptr)
      shared[slot] = add(space, false, program_.slot_sizes[slot]);
    cells_[i].use_slot(slot != Program::kNone ? shared[slot] : add(space, true, 0));
  }
}

void Runner::set_input_anywhere(size_t i, const Value& value) {
  Cell& cell = cells_[program_.inputs[i]];
  const MemorySpace home = program_.cells[program_.inputs[i]].space;
  if (value.kind() != Value::Kind::kTensor || home == kAnywhere || home == value.tensor().space())
    return cell.assign(value);
  cell.reshape(value.tensor().type(), value.tensor().shape());
  TensorAccess::set_space(cell.tensor(), home);
  cell.place();
  context_.devices->copy(value.tensor(), cell.tensor());
  if (home.is_host()) context_.devices->finish();
}

void Runner::bind(StepState& state) {
  const Args& args = state.args;
  const Program::Step& step = *state.step;
  state.stale = true;  // Stays so if anything below throws.
  state.shapes = infer_numerically(*step.kernel, args);
  state.deciding_values.clear();
  for (const int i : state.shapes.deciding_inputs) {
    if (state.variable[i]) state.deciding_values.emplace_back(args.input_cells()[i], args.input(i).clone());
  }
  if (step.overwritten_input != Program::kNone) {
    const bool same_size = !state.shapes.shaped_outputs.empty() &&
                           args.output(0).byte_size() == args.input(step.overwritten_input).byte_size();
    require(same_size, "its result has the shape {}, which contradicts the model's other shapes",
            args.output(0).shape());
  }
  if (state.is_view) {
    require(state.shapes.shaped_outputs.size() == 1 && args.output(0).size() == args.input(0).size(),
            "it would change the number of elements");
    return;
  }
  // Outputs get their memory first, so that no kernel plans for a size that cannot be had.
  for (Cell* cell : state.shapes.shaped_outputs) cell->place();
  if (!state.shapes.all_empty) step.kernel->bind(args, state.binding);
}

void Runner::execute(StepState& state) {
  const bool rebinds = state.needs_binding();
  if (rebinds) {
    bind(state);
  } else if (state.follows_shapes) {
    return;
  }
  if (state.is_view) {
    state.args.output_cells()[0]->share_elements(state.cells[0]->tensor());
  } else {
    if (!rebinds) {
      for (Cell* cell : state.shapes.shaped_outputs) cell->place();
    }
    if (!state.shapes.all_empty) {
      const ScratchScope scope(state.args.workspace());
      state.step->kernel->run(state.binding.get(), state.args);
    }
  }
  if (!rebinds) return;
  state.stale = false;
  if (!state.follows_shapes) return;
  for (const Cell* cell : state.args.output_cells()) cell->notify_watchers();
}

const SymbolValues& Runner::symbol_values() {
  SymbolValues& values = context_.symbol_values;
  if (!program_.symbols || !std::exchange(has_new_inputs_, false)) return values;
  if (values.empty()) program_.symbols->derive(values);
  bool changed = false;
  for (const auto& [symbol, input, axis] : program_.input_symbols) {
    const Value& value = cells_[program_.inputs[input]].value();
    if (value.kind() != Value::Kind::kTensor) continue;
    const auto size = static_cast<double>(value.tensor().shape()[axis]);
    changed |= std::exchange(values[symbol], size) != size;
  }
  if (changed) program_.symbols->derive(values);
  return values;
}

bool Runner::may_give(size_t output, const Tensor& like) {
  const Type& type = program_.output_plans[output].type;
  const auto may_be = [&](const Dim& size, int64_t number) {
    return !size.follows_from_inputs() || size.value_for(symbol_values()) == static_cast<double>(number);
  };
  return type.element == like.type() &&
         (!type.shape || std::ranges::equal(*type.shape, like.shape(), may_be));
}

void Runner::set_destination(size_t output, const Tensor& destination) {
  const int cell = program_.output_plans[output].written_cell;
  if (cell != Program::kNone && program_.cells[cell].space == destination.space())
    cells_[cell].use_destination(&destination);
}

void Runner::select_outputs(const std::vector<Request::Output>& outputs) {
  if (program_.outputs.size() == 1) return;
  std::vector<char> wanted(outputs.empty() ? 0 : program_.outputs.size());
  for (const Request::Output& output : outputs) wanted[output.position] = 1;
  if (std::ranges::count(wanted, 0) == 0) wanted.clear();
  if (wanted == context_.wanted_outputs) return;
  context_.wanted_outputs = std::move(wanted);
  mark_needed_steps();
}

void Runner::mark_needed_steps() {
  std::vector<char> is_read(cells_.size());
  for (int i = 0; i < std::ssize(program_.outputs); ++i) {
    if (context_.wants_output(i)) is_read[program_.outputs[i]] = 1;
  }
  for (auto& state : std::views::reverse(steps_)) {
    const Program::Step& step = *state.step;
    // Other steps rely on the shapes that a custom operator announces, which only its run checks.
    state.is_needed = is_custom(*step.op);
    // A cache is better appended to than copied aside.
    const Caches caches = step.op->signature.caches;
    const bool may_make_fewer = !state.is_needed && !step.has_subgraphs && !step.is_region;
    for (int i = 0; i < std::ssize(step.outputs); ++i) {
      const int cell = step.outputs[i];
      state.is_needed = state.is_needed || is_read[cell] != 0;
      if (!may_make_fewer || i < std::max(1, caches.output + caches.count)) continue;
      const bool is_wanted = is_read[cell] != 0;
      if (std::exchange(cells_[cell].wanted, is_wanted) != is_wanted) state.stale = true;
    }
    for (const int cell : step.inputs) {
      if (state.is_needed && cell != Program::kNone) is_read[cell] = 1;
    }
  }
}

void Runner::check_assumptions() {
  const SymbolValues& values = symbol_values();  // Steps may read them too.
  for (const Assumption& assumption : program_.assumptions) {
    if (assumption.holds_for(values)) continue;
    throw BrokenAssumption(
        ErrorCode::kFail,
        format("The model was optimised for inputs in which {} is positive.", assumption.size));
  }
}

void Runner::run() {
  check_assumptions();
  for (StepState& state : steps_) {
    if (!state.is_needed) continue;
    context_.workspace.start_step();
    try {
      if (context_.profiler == nullptr || state.is_view) {
        execute(state);
      } else {
        const Profiler::Time start = Profiler::now();
        execute(state);
        context_.devices->finish();  // Or a device's step would seem to take no time.
        context_.profiler->record_step(*state.step, state.args, start);
      }
    } catch (const BrokenAssumption&) {
      throw;
    } catch (const DeviceFailure&) {
      throw;
    } catch (const Error& error) {
      throw StepError(error.code(), format("{} node '{}' with inputs ({}): {}", state.step->op->name,
                                           state.step->name, state.input_texts(), error.what()));
    }
  }
}

void Runner::release() {
  context_.devices->abandon();
  for (Cell* cell : transient_cells_) cell->release();
}

}  // namespace sardonyx
