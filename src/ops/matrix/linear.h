#pragma once

// The operators that read a product's packed weights, whichever way those are held. `Weights` is made from
// the attributes, and has:
//
//   static constexpr bool kAreHalves;   whether the operator takes halves, so that none is widened for it
//   bool transposed;                    `transB`
//   void prepare(Preparation&, int i);  packs input `i`, if it is constant
//   Packed of(const Args&, int i);      what was packed, or else input `i` packed in scratch memory

#include "graph/kernel.h"
#include "ops/fused_activation.h"
#include "ops/matrix/residual_plan.h"
#include "ops/movement/copies.h"
#include "tensor/shapes.h"

namespace sardonyx {

/// `activation(x * weights + bias + residual)` in float. The weights are a matrix; the bias has one element
/// for each column, and the residual is broadcast against the product.
template <class Weights>
struct Linear {
  Weights weights;
  kernels::Activation activation;

  explicit Linear(const Attributes& attributes)
      : weights(attributes), activation(fused_activation(attributes)) {}

  template <class Sizes>
  Sizes product_shape(Sizes x, const Sizes& matrix) const {
    require(!x.empty(), "a scalar cannot be multiplied as a matrix");
    x.back() = matrix[weights.transposed ? 0 : 1];
    return x;
  }

  void infer(Inference& node) const {
    for (const int i : {0, 1}) node.require_type(i, Types<float>{});
    require(!Weights::kAreHalves || !is_half(node.type(0)), "only its weights may be halves");
    // Widening leaves large weights as halves.
    if (node.type(0) != ElementType::kFloat) node.require_same_type(0, 1);
    for (const int i : {2, 3}) node.require_same_type(0, i);
    const Dims& matrix = node.shape(1, 2);
    const Dims shape = product_shape(node.shape(0), matrix);
    unify(node.shape(0).back(), matrix[weights.transposed ? 1 : 0], "the inner sizes of a product");
    if (node.has_input(2)) unify(node.shape(2, 1)[0], shape.back(), "the numbers of biases and columns");
    node.set_shape(0, node.has_input(3) ? broadcast(shape, node.shape(3)) : shape);
  }

  void prepare(Preparation& preparation) { weights.prepare(preparation, 1); }

  ResidualPlan bind(const Args& args) const {
    return {args, 3, product_shape(args.input(0).shape(), args.input(1).shape())};
  }

  void run(const ResidualPlan& plan, const Args& args) const {
    const auto b = weights.of(args, 1);
    plan.run(args, args.optional_in<float>(2), activation,
             [&](float* result, const kernels::Epilogue& epilogue) {
               gemm(plan.product_size() / b.columns, args.in<float>(0), b.depth, b, result, b.columns,
                    epilogue, args.workspace());
             });
  }

  double flops(const Args& args) const {
    return 2.0 * static_cast<double>(args.input(0).size()) *
           static_cast<double>(args.output(0).shape().back());
  }
};

/// Gathers columns of a product's weights, each as a float row of the result. It reads what the product has
/// packed, so a tied embedding is held once.
template <class Weights>
struct GatherColumns {
  Weights weights;

  explicit GatherColumns(const Attributes& attributes) : weights(attributes) {}

  void infer(Inference& node) const {
    node.require_type(0, Types<float>{});
    node.require_type(1, kIndices);
    node.set_type(0, ElementType::kFloat);
    Dims shape = node.shape(1);
    shape.push_back(node.shape(0, 2)[weights.transposed ? 1 : 0]);
    node.set_shape(0, std::move(shape));
  }

  void prepare(Preparation& preparation) { weights.prepare(preparation, 0); }

  void run(const Args& args) const {
    const auto b = weights.of(args, 0);
    const Tensor& indices = args.input(1);
    const std::span columns(args.workspace().scratch<int64_t>(indices.size()), indices.size());
    read_indices(indices, {&b.columns, 1}, columns);
    // Each element lies in a cache line of its own, or nearly.
    args.workspace().parallel_ranges(indices.size(), 16 * b.depth, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) read_column(b, columns[i], args.out<float>(0) + i * b.depth);
    });
  }
};

}  // namespace sardonyx
