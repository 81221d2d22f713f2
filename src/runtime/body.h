#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/runner.h"

namespace sardonyx {

/// A compiled subgraph of a control-flow operator.
class Body {
 public:
  /// One caller's runner for it, made on first use.
  using Frame = std::unique_ptr<Runner>;

  void compile(Preparation& preparation, std::string_view name);

  /// Runs on `inputs` and the values that the node captures, and leaves the outputs in `results`.
  /// It takes the sequences out of `inputs`, so that the body may edit them in place.
  /// With `appends_in_place`, an output that is the next state of one of `inputs` may be written over that.
  void run(Frame& frame, const Args& args, std::span<Value> inputs, std::vector<Value>& results,
           bool appends_in_place = false) const;

  /// How many of the node's inputs are not captures.
  int declared_inputs(const Args& args) const { return args.input_count() - capture_count_; }

  /// Stacks the tensors that output `i` gave in each iteration along a new axis.
  Tensor stack(const Args& args, size_t i, std::span<const Value> slices, int64_t axis) const;

 private:
  /// An axis of a slice that is as long as an axis of one of the node's inputs.
  struct SharedAxis {
    size_t axis;
    int input;
    size_t input_axis;
  };
  struct EmptySlice {
    ElementType type;
    Shape shape;
    std::vector<SharedAxis> shared_axes = {};

    Shape shape_for(const Args& args) const;
  };

  std::shared_ptr<const Program> program_;
  int capture_count_ = 0;
  /// What each output would have been, for stacking none.
  std::vector<EmptySlice> empty_slices_;
};

/// The type of `count` stacked values of a body's output. Sizes that belong to one iteration become unknown.
Type stacked_type(const Type& slice, const Dim& count, int64_t axis);

/// A copy of one position of an axis, without that axis.
Tensor take_slice(const Tensor& tensor, int64_t axis, int64_t position);

}  // namespace sardonyx
