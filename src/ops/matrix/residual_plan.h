#pragma once

#include "graph/args.h"
#include "kernels/gemm/gemm.h"

namespace sardonyx {

/// How a product and the residual that was fused into it are added. Their shapes are nearly always equal, and
/// the kernel's epilogue adds them. But the Add that they came from broadcasts, and at load it is often not
/// provable that it will not have to.
class ResidualPlan {
 public:
  ResidualPlan(const Args& args, int residual_input, const Shape& product_shape);

  int64_t product_size() const { return product_size_; }
  bool broadcasts() const { return broadcasts_; }

  /// Calls `multiply` to write the product somewhere, and leaves the finished result in output 0.
  void run(const Args& args, const float* bias, const kernels::Activation& activation,
           FunctionRef<void(float* result, const kernels::Epilogue&)> multiply) const;

 private:
  int residual_input_;
  int64_t product_size_;
  bool broadcasts_ = false;
  Shape product_strides_;
  Shape residual_strides_;
};

}  // namespace sardonyx
