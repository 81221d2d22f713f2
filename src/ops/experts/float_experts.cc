// MoE: a mixture of experts whose weights are floats.

#include "graph/op.h"
#include "ops/experts/mixture.h"
#include "ops/matrix/packed_weights.h"

namespace sardonyx {
namespace {

class MoE {
 public:
  explicit MoE(const Attributes& attributes) : mixture_(attributes, kInputs, Router::Softmax::kOverAll) {}

  void infer(Inference& node) const {
    for (const int input : kInputs.weights) node.require_same_type(Mixture::kX, input);
    const Dim hidden = mixture_.infer_hidden(node);
    mixture_.check(node, sizes_of(hidden.number(), to_numbers(node.shape(kDownWeights, 3))), {8, 8, 8});
  }

  void prepare(Preparation& preparation) {
    const std::optional<Dims>& x = preparation.input(Mixture::kX).shape;
    const std::optional<Dims>& first = preparation.input(kInputs.weights[Mixture::kFirst]).shape;
    const std::optional<Dims>& down = preparation.input(kDownWeights).shape;
    if (!first || !down || first->size() != 3 || down->size() != 3) return;
    // Older models swap a matrix's two sizes. Only the input, or a layer that holds its own gate, tells
    // which.
    const Dim hidden = (*first)[1] == (*down)[2] * 2 ? (*down)[1] : x ? x->back() : Dim::unknown();
    if (hidden.number() == 0) return;
    const Mixture::Sizes sizes = sizes_of(hidden.number(), to_numbers(*down));
    for (const Mixture::Layer layer : Mixture::kLayers) {
      const int input = kInputs.weights[layer];
      const Tensor* weights = preparation.unaligned_constant(input);
      const auto [depth, columns] = mixture_.extent(sizes, layer, preparation.has_input(kUpWeights));
      if (weights == nullptr || weights->size() != (Dim(sizes.experts) * depth * columns).number()) continue;
      for (int64_t expert = 0; expert < sizes.experts; ++expert) {
        packed_[layer].push_back(
            pack_weights(preparation, input, matrix_of(*weights, expert, depth, columns), depth, columns));
      }
    }
  }

  void run(const Args& args) const {
    const Mixture::Sizes sizes = sizes_of(args);
    const auto multiply = [&](Mixture::Layer layer, int64_t expert, int64_t rows, const float* a, float* c,
                              const kernels::Epilogue& epilogue) {
      const auto [depth, columns] = mixture_.extent(sizes, layer, args.has_input(kUpWeights));
      Workspace& workspace = args.workspace();
      const kernels::PackedMatrix b =
          !packed_[layer].empty()
              ? packed_[layer][expert]
              : kernels::pack_matrix(
                    matrix_of(args.input(kInputs.weights[layer]), expert, depth, columns), depth, columns,
                    workspace.scratch<float>(kernels::packed_size(depth, columns)), workspace);
      kernels::gemm(rows, a, depth, b, c, columns, epilogue, workspace);
    };
    mixture_.run(args, sizes, multiply);
  }

  double flops(const Args& args) const { return mixture_.flops(args, sizes_of(args)); }

 private:
  static constexpr Mixture::Inputs kInputs = {.weights = {2, 4, 6}, .biases = {3, 5, 7}, .mixing_weights = 8};
  static constexpr int kDownWeights = kInputs.weights[Mixture::kDown];
  static constexpr int kUpWeights = kInputs.weights[Mixture::kUp];

  static Mixture::Sizes sizes_of(int64_t hidden, const Shape& down) {
    return {down[0], hidden, checked_multiply(down[1], down[2]) / hidden};
  }
  static Mixture::Sizes sizes_of(const Args& args) {
    return sizes_of(args.input(Mixture::kX).shape().back(), args.input(kDownWeights).shape());
  }
  static kernels::Matrix<float> matrix_of(const Tensor& weights, int64_t expert, int64_t depth,
                                          int64_t columns) {
    return {weights.data<float>() + expert * depth * columns, 1, depth};
  }

  Mixture mixture_;
  std::array<std::vector<kernels::PackedMatrix>, 3> packed_;
};

}  // namespace

SARDONYX_OP(microsoft, MoE, MoE, .inputs = {3, 8});

}  // namespace sardonyx
