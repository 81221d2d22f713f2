// The product of a mixture of experts: the rows that chose one matrix go through it together.

#include <algorithm>
#include <numeric>

#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "ops/matrix/packed_weights.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

struct GroupedMatMul {
  enum Input { kRows, kWeights, kGroups, kBias };

  bool transposes;
  std::vector<kernels::PackedMatrix> packed;

  explicit GroupedMatMul(const Attributes& attributes) : transposes(attributes.flag("transB")) {}

  void infer(Inference& node) const {
    node.require_type(kRows, kFloats);
    node.require_same_type(kRows, kWeights);
    node.require_same_type(kRows, kBias);
    node.require_type(kGroups, kIndices);
    const Dims& rows = node.shape(kRows, 2);
    const Dims& weights = node.shape(kWeights, 3);
    const Dims& groups = node.shape(kGroups, 2);
    const Dim& columns = weights[transposes ? 1 : 2];
    unify(rows[1], weights[transposes ? 2 : 1], "the inner sizes");
    require_shape(node, kBias, "bias", {weights[0], columns});
    node.set_shape(
        0, {unify(rows[0], groups[0], "the rows of the input and of group_indices"), groups[1], columns});
  }

  template <class T>
  kernels::Matrix<T> matrix_of(const Tensor& weights, int64_t group) const {
    const Shape& shape = weights.shape();
    const kernels::Matrix<T> stored = {weights.data<T>() + group * shape[1] * shape[2], shape[2]};
    return transposes ? stored.transposed() : stored;
  }

  void prepare(Preparation& preparation) {
    const Tensor* weights = preparation.unaligned_constant(kWeights);
    if (weights == nullptr || weights->type() != ElementType::kFloat) return;
    if (weights->rank() != 3 || weights->size() == 0) return;
    const int64_t depth = weights->shape()[transposes ? 2 : 1];
    const int64_t columns = weights->shape()[transposes ? 1 : 2];
    for (int64_t group = 0; group < weights->shape()[0]; ++group) {
      packed.push_back(
          pack_weights(preparation, kWeights, matrix_of<float>(*weights, group), depth, columns));
    }
  }

  template <class T>
  void multiply(const Args& args, int64_t group, kernels::ProductSize size, const T* rows,
                T* products) const {
    if constexpr (std::is_same_v<T, float>) {
      if (!packed.empty()) {
        return kernels::gemm(size.rows, rows, size.depth, packed[group], products, size.columns, {},
                             args.workspace());
      }
    }
    kernels::multiply<T>(size, {rows, size.depth}, matrix_of<T>(args.input(kWeights), group), products,
                         size.columns, args.workspace());
  }

  /// `choices` are positions in `group_indices`.
  template <class T>
  void run_group(const Args& args, int64_t group, std::span<const int64_t> choices) const {
    const ScratchScope scope(args.workspace());
    const int64_t count = std::ssize(choices);
    const int64_t depth = args.input(kRows).shape()[1];
    const int64_t choices_per_row = args.output(0).shape()[1];
    const int64_t columns = args.output(0).shape()[2];
    T* rows = args.workspace().scratch<T>(checked_multiply(count, depth));
    T* products = args.workspace().scratch<T>(count * columns);
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(args.in<T>(kRows) + choices[i] / choices_per_row * depth, depth, rows + i * depth);
    }
    multiply(args, group, {count, columns, depth}, rows, products);
    const T* bias = args.optional_in<T>(kBias);
    for (const int64_t choice : choices) {
      T* to = args.out<T>(0) + choice * columns;
      bias != nullptr ? std::transform(products, products + columns, bias + group * columns, to, std::plus())
                      : std::copy_n(products, columns, to);
      products += columns;
    }
  }

  void run(const Args& args) const {
    const Tensor& groups = args.input(kGroups);
    const auto group_of = [&](int64_t choice) {
      return groups.type() == ElementType::kInt32 ? groups.data<int32_t>()[choice]
                                                  : groups.data<int64_t>()[choice];
    };
    const std::span choices(args.workspace().scratch<int64_t>(groups.size()), groups.size());
    std::iota(choices.begin(), choices.end(), 0);
    std::ranges::sort(choices, {}, [&](int64_t choice) { return std::pair(group_of(choice), choice); });
    const int64_t group_count = args.input(kWeights).shape()[0];
    for (auto first = choices.begin(); first != choices.end();) {
      const int64_t group = group_of(*first);
      require(group >= 0 && group < group_count, "there is no group {} among {}", group, group_count);
      const auto last =
          std::find_if(first, choices.end(), [&](int64_t choice) { return group_of(choice) != group; });
      dispatch(kFloats, args.input(kRows).type(),
               [&]<class T>() { run_group<T>(args, group, {first, last}); });
      first = last;
    }
  }

  double flops(const Args& args) const { return 2.0 * args.output(0).size() * args.input(kRows).shape()[1]; }
};

}  // namespace

SARDONYX_OP(onnx, GroupedMatMul, GroupedMatMul, .inputs = {3, 4});

}  // namespace sardonyx
