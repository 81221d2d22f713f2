// Matrix products of 8-bit tensors. graph/integer_product.h describes the inputs.

#include <algorithm>

#include "graph/op.h"
#include "ops/fused_activation.h"
#include "ops/quantized/integer_operands.h"

namespace sardonyx {
namespace {

using namespace integer_product;

class IntegerMatMul {
 public:
  explicit IntegerMatMul(const Attributes& attributes) : activation_(fused_activation(attributes)) {}

  void infer(Inference& node) const {
    infer_types(node);
    require(node.rank(kData) > 0 && node.rank(kWeights) > 0, "a product cannot take {}", "scalars");
    const Dims a = as_matrices(node.shape(kData), false);
    const Dims b = as_matrices(node.shape(kWeights), true);
    unify(a.back(), b[b.size() - 2], "the inner sizes of the product");
    const Dims batch = broadcast(batch_of(a), batch_of(b));
    Dims shape = batch;
    if (node.rank(kData) > 1) shape.push_back(a[a.size() - 2]);
    if (node.rank(kWeights) > 1) shape.push_back(b.back());
    node.set_shape(0, shape);
    for (const int i : {kDataZeroPoint, kWeightZeroPoint, kDataScale, kWeightScale}) {
      if (!node.has_input(i)) continue;
      Dims whole = batch;
      whole.push_back(is_of_data(i) ? a[a.size() - 2] : Dim(1));
      whole.push_back(is_of_data(i) ? Dim(1) : b.back());
      const Dims given = as_matrices(node.shape(i), is_of_data(i));
      const bool fits = product(given).number() == 1 || may_be_equal(broadcast(given, whole), whole);
      require(fits, "input {} must have one element for all or for each {}, but has the shape {}", i,
              is_of_data(i) ? "row" : "column", node.shape(i));
    }
    check_addends(node, b.back(), shape);
  }

  void prepare(Preparation& preparation) {
    const ConstantWeights weights(preparation, 1);
    if (!weights.usable || weights.codes->rank() != 2) return;
    const int64_t columns = weights.codes->shape()[1];
    packed_ = preparation.packed({{kWeights, kWeightZeroPoint}, "byte panels"}, [&](Workspace& workspace) {
      return kernels::pack_bytes({{bytes_of(*weights.codes), columns},
                                  weights.codes->shape()[0],
                                  columns,
                                  weights.codes->type() == ElementType::kInt8,
                                  per_channel<uint8_t>(weights.zero_points)},
                                 workspace);
    });
  }

  struct Plan {
    kernels::ProductSize size;
    Shape batch;
    /// For the factors, their zero points and their scales.
    Shape batch_strides[kBias];
    bool varies[kBias] = {};
  };

  Plan bind(const Args& args) const {
    const Shape a = as_matrices(args.input(kData).shape(), false);
    const Shape b = as_matrices(args.input(kWeights).shape(), true);
    Plan plan{{a[a.size() - 2], b.back(), a.back()},
              to_numbers(broadcast(to_dims(batch_of(a)), to_dims(batch_of(b)))),
              {}};
    bool is_one_product = true;
    for (int i = 0; i < kBias; ++i) {
      plan.batch_strides[i].resize(plan.batch.size());
      if (!args.has_input(i) || args.input(i).size() == 1) continue;
      const Shape shape = i == kData      ? a
                          : i == kWeights ? b
                                          : as_matrices(args.input(i).shape(), is_of_data(i));
      const int64_t matrix_size = shape[shape.size() - 2] * shape.back();
      plan.varies[i] = matrix_size != 1;
      plan.batch_strides[i] = broadcast_strides(batch_of(shape), plan.batch);
      for (int64_t& stride : plan.batch_strides[i]) stride *= matrix_size;
      if (i != kData && (is_of_data(i) || element_count(batch_of(shape)) != 1)) is_one_product = false;
    }
    if (is_one_product) plan.size.rows *= element_count(std::exchange(plan.batch, {}));
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    const int64_t rows = plan.size.rows;
    const int64_t columns = plan.size.columns;
    const int64_t depth = plan.size.depth;
    const uint8_t* data = unsigned_codes(args, kData);
    const uint8_t* zero_points = unsigned_zero_points(args);
    const auto multiply = [&](int64_t product, Workspace& workspace) {
      const auto offset = [&](int i) { return offset_of(product, plan.batch, plan.batch_strides[i]); };
      const auto parameter = [&]<class T>(int i, T) {
        return per_index<T>(optional_input(args, i), offset(i), plan.varies[i]);
      };
      const std::byte* weights = packed_;
      if (weights == nullptr) {
        const Tensor& b = args.input(kWeights);
        const kernels::ByteWeights matrix{{bytes_of(b) + offset(kWeights), columns},
                                          depth,
                                          columns,
                                          b.type() == ElementType::kInt8,
                                          parameter(kWeightZeroPoint, uint8_t{}),
                                          kernels::ByteWeights::Use::kOneProduct};
        weights = kernels::pack_bytes(matrix, workspace).data();
      }
      kernels::ByteRows a{data + offset(kData), rows, depth};
      a.zero_points = {zero_points + offset(kDataZeroPoint), plan.varies[kDataZeroPoint] ? 1 : 0};
      auto output =
          output_at(args, args.output(0).raw_data(), columns, 0, product * rows * columns, activation_);
      output.row_scales = parameter(kDataScale, float{});
      output.column_scales = parameter(kWeightScale, float{});
      kernels::int8_gemm(a, kernels::PackedBytes(weights), output, workspace);
    };
    const int64_t products = product(plan.batch, 0, plan.batch.size());
    if (products == 1) return multiply(0, args.workspace());
    args.workspace().parallel_ranges(products, (rows + 16) * columns * (depth + 16) / 28,
                                     [&](int64_t begin, int64_t end, Workspace& local) {
                                       for (int64_t i = begin; i < end; ++i) {
                                         const ScratchScope scope(local);
                                         multiply(i, local);
                                       }
                                     });
  }

  double flops(const Args& args) const {
    return 2 * static_cast<double>(args.output(0).size()) *
           static_cast<double>(args.input(kData).shape().back());
  }

 private:
  static bool is_of_data(int i) { return i == kDataZeroPoint || i == kDataScale; }

  /// Gives a scalar or a vector two axes.
  template <class Sizes>
  static Sizes as_matrices(Sizes shape, bool as_column) {
    while (shape.size() < 2) shape.insert(as_column ? shape.end() : shape.begin(), 1);
    return shape;
  }
  template <class Sizes>
  static Sizes batch_of(const Sizes& shape) {
    return Sizes(shape.begin(), shape.end() - 2);
  }

  kernels::Activation activation_;
  const std::byte* packed_ = nullptr;
};

}  // namespace

SARDONYX_OP(onnx, MatMulInteger, IntegerMatMul, .inputs = {2, 4});
SARDONYX_OP(sardonyx, IntegerMatMul, IntegerMatMul, .inputs = {2, kInputCount});

}  // namespace sardonyx
