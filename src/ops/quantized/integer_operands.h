#pragma once

// What the matrix product and the convolution of 8-bit tensors share.

#include "graph/integer_product.h"
#include "graph/kernel.h"
#include "kernels/gemm/int8_gemm.h"
#include "ops/quantized/codes.h"

namespace sardonyx::integer_product {

/// Sets the result's type, and checks those of the inputs.
void infer_types(Inference& node);
/// Checks the shapes of the bias and the residual.
void check_addends(const Inference& node, const Dim& channels, const Dims& result);

inline const Tensor* optional_input(const Args& args, int i) {
  return args.has_input(i) ? &args.input(i) : nullptr;
}

/// A scale or zero point, which `varies` or else has one element at `first`.
template <class T>
kernels::PerIndex<T> per_index(const Tensor* tensor, int64_t first, bool varies) {
  if (tensor == nullptr) return {};
  return {static_cast<const T*>(tensor->raw_data()) + first, varies ? 1 : 0};
}

template <class T>
kernels::PerIndex<T> per_channel(const Tensor* tensor) {
  return per_index<T>(tensor, 0, tensor != nullptr && tensor->size() != 1);
}

/// All but the factors' scales, for a part of `result` that starts at this column and element.
kernels::IntegerOutput output_at(const Args& args, void* result, int64_t stride, int64_t column,
                                 int64_t element, const kernels::Activation& activation);

/// The kernels take the data and its zero points as uint8.
const uint8_t* unsigned_codes(const Args& args, int i);
const uint8_t* unsigned_zero_points(const Args& args);

/// The weights and their zero points. They are `usable` for packing if both are constant 8-bit codes, with
/// one zero point or one for each channel along `axis`; anything else is left to the shape rule and the run.
struct ConstantWeights {
  ConstantWeights(Preparation& preparation, int axis);

  const Tensor* codes;
  const Tensor* zero_points;
  bool usable;
};

}  // namespace sardonyx::integer_product
