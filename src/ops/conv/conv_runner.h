#pragma once

#include "graph/kernel.h"
#include "kernels/conv/conv.h"
#include "kernels/vector/strided_copy.h"
#include "ops/matrix/residual_plan.h"
#include "ops/window_attributes.h"

namespace sardonyx {

/// Packs the constant float input `i` for a method.
const float* pack_filters(Preparation& preparation, int i, const kernels::ConvMethod& method,
                          const kernels::ConvShape& shape);

/// What Conv and ConvTranspose share once their shapes are known: weights, layouts, epilogues and element
/// types. The inputs are the image, the weights, and optionally a bias and a residual.
class ConvRunner {
 public:
  using MethodChoice = const kernels::ConvMethod& (*)(const kernels::ConvShape&, bool may_use_winograd);

  /// The choice is an argument so that a reduced build links only the methods of its operators.
  ConvRunner(const Attributes& attributes, bool transposed, MethodChoice choose_method);

  bool is_transposed() const { return transposed_; }
  int64_t groups() const { return groups_; }
  const ImageLayout& layout() const { return layout_; }

  /// Checks types and channels, and returns the number of output channels.
  Dim infer_channels(Inference& node) const;

  /// Packs constant float weights, for the method that suits the typical window, whose inputs are not set.
  void pack(Preparation& preparation, kernels::Window typical, int64_t typical_batch);

  struct Plan {
    kernels::ConvShape shape;
    ResidualPlan residual;
    /// For tensors that are not channels-last.
    kernels::StridedCopy input_to_last;
    kernels::StridedCopy output_to_last;
    kernels::StridedCopy output_to_first;
  };
  Plan bind(const Args& args, kernels::Window window) const;
  void run(const Plan& plan, const Args& args) const;
  double flops(const Args& args) const;

 private:
  kernels::ConvShape shape_of(const Shape& weights, int64_t batch, kernels::Window window) const;
  void run_floats(const Plan& plan, const Args& args, float* y, kernels::Epilogue epilogue) const;
  void run_doubles(const kernels::ConvShape& shape, const Args& args) const;

  bool transposed_;
  MethodChoice choose_method_;
  bool may_use_winograd_;
  int64_t groups_;
  ImageLayout layout_;
  kernels::Activation activation_;
  const kernels::ConvMethod* method_ = nullptr;
  const float* packed_ = nullptr;
};

}  // namespace sardonyx
