#pragma once

#include <span>

#include "base/workspace.h"
#include "graph/cell.h"

namespace sardonyx {

struct RunContext;

/// One step's inputs and outputs. Their addresses change from run to run, so `bind` must keep none.
class Args {
 public:
  Args(std::span<Cell* const> inputs, std::span<Cell* const> outputs, Workspace& workspace,
       RunContext* context = nullptr)
      : inputs_(inputs), outputs_(outputs), workspace_(&workspace), context_(context) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i] != nullptr; }
  /// Whether anything reads the output. One that the node lists has memory either way.
  bool wants_output(int i) const { return i < output_count() && outputs_[i]->wanted; }

  /// Valid during the step only. To keep one, or put it in a container, use `retained`.
  const Value& input_value(int i) const {
    require(has_input(i), "input {} is required", i);
    return inputs_[i]->value();
  }
  const Tensor& input(int i) const { return input_value(i).tensor(); }
  /// Uninitialised, in the shape that the shape rule gave.
  Tensor& output(int i) const { return outputs_[i]->tensor(); }

  /// Typed elements. They throw if the tensor holds another type.
  template <class T>
  const T* in(int i) const {
    return input(i).data<T>();
  }
  template <class T>
  const T* optional_in(int i) const {
    return has_input(i) ? in<T>(i) : nullptr;
  }
  template <class T>
  T* out(int i) const {
    return output(i).data<T>();
  }
  template <class T>
  T* optional_out(int i) const {
    return wants_output(i) ? out<T>(i) : nullptr;
  }

  /// Makes an output whose shape the shape rule left unknown.
  Tensor& allocate(int i, ElementType type, const Shape& shape) const {
    outputs_[i]->reshape(type, shape);
    outputs_[i]->place();
    return output(i);
  }
  /// Sets an output to a container, or to a tensor that owns its memory, without copying.
  void set_output(int i, const Value& value) const { outputs_[i]->assign(value); }

  Workspace& workspace() const { return *workspace_; }

  // For the runtime.
  RunContext& context() const { return *context_; }
  std::span<Cell* const> input_cells() const { return inputs_; }
  std::span<Cell* const> output_cells() const { return outputs_; }

 private:
  std::span<Cell* const> inputs_;
  std::span<Cell* const> outputs_;
  Workspace* workspace_;
  RunContext* context_;
};

}  // namespace sardonyx
