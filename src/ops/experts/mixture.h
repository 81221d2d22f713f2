#pragma once

// A mixture of experts, apart from the form of its weights. Each expert is `down(activation(first(x)))`, or
// with a gate `down(activation(first(x)) * up(x))`, where `up` may be columns of `first`.

#include <array>

#include "graph/args.h"
#include "graph/inference.h"
#include "kernels/gemm/gemm.h"
#include "ops/experts/router.h"

namespace sardonyx {

class Mixture {
 public:
  static constexpr int kX = 0;
  static constexpr int kLogits = 1;
  enum Layer { kFirst, kDown, kUp };
  static constexpr std::array kLayers = {kFirst, kDown, kUp};

  /// Positions among the node's inputs.
  struct Inputs {
    std::array<int, 3> weights;
    std::array<int, 3> biases;
    int mixing_weights;
  };
  struct Sizes {
    int64_t experts;
    int64_t hidden;
    int64_t inner;
  };
  /// One expert's matrix in one layer, which is stored column after column.
  struct Extent {
    int64_t depth;
    int64_t columns;
  };
  /// `c = a * weights`, both dense.
  using Multiply = FunctionRef<void(Layer layer, int64_t expert, int64_t rows, const float* a, float* c,
                                    const kernels::Epilogue& epilogue)>;

  Mixture(const Attributes& attributes, const Inputs& inputs, Router::Softmax softmax);

  Extent extent(const Sizes& sizes, Layer layer, bool has_up) const;

  /// Sets the output's shape, and returns the number of features.
  Dim infer_hidden(Inference& node) const;
  /// Checks the other shapes. An element of layer `i` holds `8 / bits[i]` weights.
  void check(const Inference& node, const Sizes& sizes, const std::array<int, 3>& bits) const;

  /// Reads only the experts that some token has chosen, each once for all its tokens.
  void run(const Args& args, const Sizes& sizes, const Multiply& multiply) const;
  double flops(const Args& args, const Sizes& sizes) const;

 private:
  enum class Function { kRelu, kGelu, kSilu, kIdentity, kSquaredRelu, kSwiGlu, kGeGlu };

  bool is_gated() const { return function_ >= Function::kSwiGlu; }
  void activate(float* first, const float* up, float* out, int64_t inner) const;
  void run_expert(const Args& args, const Sizes& sizes, std::span<const Route> routes,
                  const Multiply& multiply) const;

  Inputs inputs_;
  Router router_;
  Function function_;
  bool interleaves_;
  float alpha_;
  float beta_;
  float limit_;
  bool limits_result_;
};

}  // namespace sardonyx
