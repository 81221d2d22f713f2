// Matrix products. Gemm and com.microsoft's fused forms expand to MatMul, which rules then fuse into Linear.

#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "ops/fused_activation.h"
#include "ops/kept_types.h"
#include "ops/matrix/packed_weights.h"
#include "ops/matrix/residual_plan.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

constexpr auto kProductTypes = kFloats + kIndices + Types<uint32_t, uint64_t>{};

/// The last two axes of an operand as a matrix, and the axes before them.
template <class Sizes>
struct Operand {
  Operand(const Sizes& shape, bool transposed, bool is_left) {
    require(!shape.empty(), "a scalar cannot be multiplied as a matrix");
    if (shape.size() == 1) {
      (is_left ? columns : rows) = shape[0];
      return;
    }
    batch.assign(shape.begin(), shape.end() - 2);
    rows = shape[shape.size() - (transposed ? 1 : 2)];
    columns = shape[shape.size() - (transposed ? 2 : 1)];
  }

  Sizes batch;
  typename Sizes::value_type rows = 1;
  typename Sizes::value_type columns = 1;
};

template <class T>
kernels::Matrix<T> matrix_at(const T* data, int64_t rows, int64_t columns, bool transposed) {
  return transposed ? kernels::Matrix<T>{data, 1, rows} : kernels::Matrix<T>{data, columns, 1};
}

/// Packs input `i` if it is a constant float matrix.
kernels::PackedMatrix pack_weights(Preparation& preparation, int i, bool transposed) {
  const Tensor* weights = preparation.unaligned_constant(i);
  if (weights == nullptr || weights->rank() != 2 || weights->type() != ElementType::kFloat) return {};
  const Operand b(weights->shape(), transposed, false);
  return pack_weights(preparation, i, matrix_at(weights->data<float>(), b.rows, b.columns, transposed),
                      b.rows, b.columns);
}

/// Also our TransposedMatMul, whose `transA` and `transB` exchange an operand's last two axes.
struct MatMul {
  bool transpose_a;
  bool transpose_b;
  kernels::PackedMatrix packed;

  explicit MatMul(const Attributes& attributes)
      : transpose_a(attributes.flag("transA")), transpose_b(attributes.flag("transB")) {}

  void infer(Inference& node) const {
    node.require_type(0, kProductTypes);
    node.require_same_type(0, 1);
    const Operand a(node.shape(0), transpose_a, true);
    const Operand b(node.shape(1), transpose_b, false);
    unify(a.columns, b.rows, "the inner sizes of a product");
    Dims shape = broadcast(a.batch, b.batch);
    if (node.rank(0) > 1) shape.push_back(a.rows);
    if (node.rank(1) > 1) shape.push_back(b.columns);
    node.set_shape(0, std::move(shape));
  }

  void prepare(Preparation& preparation) {
    if (!transpose_a) packed = pack_weights(preparation, 1, transpose_b);
  }

  struct Plan {
    kernels::ProductSize size;
    Shape batch;
    /// In matrices.
    Shape a_strides;
    Shape b_strides;
  };

  Plan bind(const Args& args) const {
    const Operand a(args.input(0).shape(), transpose_a, true);
    const Operand b(args.input(1).shape(), transpose_b, false);
    // With one right-hand matrix, the left-hand ones are rows of a single product.
    if (element_count(b.batch) == 1 && !transpose_a)
      return {{element_count(a.batch) * a.rows, b.columns, a.columns}, {}, {}, {}};
    Shape batch = to_numbers(broadcast(to_dims(a.batch), to_dims(b.batch)));
    return {{a.rows, b.columns, a.columns},
            batch,
            broadcast_strides(a.batch, batch),
            broadcast_strides(b.batch, batch)};
  }

  void run(const Plan& plan, const Args& args) const {
    const auto [rows, columns, depth] = plan.size;
    if (packed.data != nullptr) {
      return kernels::gemm(rows, args.in<float>(0), depth, packed, args.out<float>(0), columns, {},
                           args.workspace());
    }
    dispatch_kept(kProductTypes, args.input(0).type(), [&]<class T>() { multiply_batch<T>(plan, args); });
  }

  template <class T>
  void multiply_batch(const Plan& plan, const Args& args) const {
    const kernels::ProductSize size = plan.size;
    const auto multiply_range = [&](int64_t begin, int64_t end, Workspace& workspace) {
      for (int64_t i = begin; i < end; ++i) {
        const T* a = args.in<T>(0) + offset_of(i, plan.batch, plan.a_strides) * size.rows * size.depth;
        const T* b = args.in<T>(1) + offset_of(i, plan.batch, plan.b_strides) * size.depth * size.columns;
        kernels::multiply(size, matrix_at(a, size.rows, size.depth, transpose_a),
                          matrix_at(b, size.depth, size.columns, transpose_b),
                          args.out<T>(0) + i * size.rows * size.columns, size.columns, workspace);
      }
    };
    const int64_t count = element_count(plan.batch);
    if (count < args.workspace().threads()) return multiply_range(0, count, args.workspace());
    args.workspace().parallel_ranges(count, (size.rows + 8) * size.columns / 16 * size.depth + 100,
                                     multiply_range);
  }

  double flops(const Args& args) const {
    return 2.0 * static_cast<double>(args.output(0).size()) *
           static_cast<double>(Operand(args.input(0).shape(), transpose_a, true).columns);
  }
};

/// `activation(x * weights + bias + residual)` in float. The weights are a matrix, transposed if `transB`;
/// the bias has one element for each column, and the residual is broadcast against the product.
struct Linear {
  bool transpose_b;
  kernels::Activation activation;
  kernels::PackedMatrix packed;

  explicit Linear(const Attributes& attributes)
      : transpose_b(attributes.flag("transB")), activation(fused_activation(attributes)) {}

  template <class Sizes>
  Sizes product_shape(Sizes x, const Sizes& weights) const {
    require(!x.empty(), "a scalar cannot be multiplied as a matrix");
    x.back() = weights[transpose_b ? 0 : 1];
    return x;
  }

  void infer(Inference& node) const {
    node.require_type(0, Types<float>{});
    for (const int i : {1, 2, 3}) node.require_same_type(0, i);
    const Dims& weights = node.shape(1, 2);
    const Dims shape = product_shape(node.shape(0), weights);
    unify(node.shape(0).back(), weights[transpose_b ? 1 : 0], "the inner sizes of a product");
    if (node.has_input(2)) unify(node.shape(2, 1)[0], shape.back(), "the numbers of biases and columns");
    node.set_shape(0, node.has_input(3) ? broadcast(shape, node.shape(3)) : shape);
  }

  void prepare(Preparation& preparation) { packed = pack_weights(preparation, 1, transpose_b); }

  ResidualPlan bind(const Args& args) const {
    return {args, 3, product_shape(args.input(0).shape(), args.input(1).shape())};
  }

  void run(const ResidualPlan& plan, const Args& args) const {
    const Operand b(args.input(1).shape(), transpose_b, false);
    kernels::PackedMatrix weights = packed;
    if (weights.data == nullptr) {
      weights = kernels::pack_matrix(
          matrix_at(args.in<float>(1), b.rows, b.columns, transpose_b), b.rows, b.columns,
          args.workspace().scratch<float>(kernels::packed_size(b.rows, b.columns)), args.workspace());
    }
    plan.run(args, args.optional_in<float>(2), activation,
             [&](float* result, const kernels::Epilogue& epilogue) {
               kernels::gemm(plan.product_size() / b.columns, args.in<float>(0), b.rows, weights, result,
                             b.columns, epilogue, args.workspace());
             });
  }

  double flops(const Args& args) const {
    return 2.0 * static_cast<double>(args.input(0).size()) *
           static_cast<double>(args.output(0).shape().back());
  }
};

/// Gathers columns of a product's weights, which are transposed if `transB`, each as a row of the result. It
/// reads what the product has packed, so a tied embedding is held once.
struct GatherColumns {
  bool transposed;
  kernels::PackedMatrix packed;

  explicit GatherColumns(const Attributes& attributes) : transposed(attributes.flag("transB")) {}

  void infer(Inference& node) const {
    node.require_type(0, Types<float>{});
    node.require_type(1, kIndices);
    Dims shape = node.shape(1);
    shape.push_back(node.shape(0, 2)[transposed ? 1 : 0]);
    node.set_shape(0, std::move(shape));
  }

  void prepare(Preparation& preparation) { packed = pack_weights(preparation, 0, transposed); }

  void run(const Args& args) const {
    const Operand b(args.input(0).shape(), transposed, false);
    const Tensor& indices = args.input(1);
    const std::span columns(args.workspace().scratch<int64_t>(indices.size()), indices.size());
    read_indices(indices, {&b.columns, 1}, columns);
    const auto column_at = [&](int64_t column) -> kernels::Matrix<float> {
      if (packed.data != nullptr) return packed.column(column);
      const auto whole = matrix_at(args.in<float>(0), b.rows, b.columns, transposed);
      return {whole.data + column * whole.column_stride, whole.row_stride};
    };
    // Each element lies in a cache line of its own.
    args.workspace().parallel_ranges(indices.size(), 16 * b.rows, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const kernels::Matrix<float> from = column_at(columns[i]);
        float* to = args.out<float>(0) + i * b.rows;
        for (int64_t k = 0; k < b.rows; ++k) to[k] = from.data[k * from.row_stride];
      }
    });
  }
};

/// `alpha * x`, where an integer `x` is scaled as a double.
Edge* scaled(Builder& graph, Edge* x, float alpha, Edge* like) {
  if (alpha == 1) return x;
  const ElementType type = like->type.element;
  const bool is_whole = alpha == std::trunc(alpha) && alpha >= 0 && alpha < 1e9;
  if (!is_integer(type) || is_whole) return graph.emit("Mul", {x, graph.scalar_like(alpha, like)});
  Edge* factor = graph.constant(scalar_tensor(ElementType::kDouble, alpha));
  return graph.cast(graph.emit("Mul", {graph.cast(x, ElementType::kDouble), factor}), type);
}

Edge* emit_product(Builder& graph, Edge* a, Edge* b, const Attributes& attributes) {
  Attributes flags;
  for (const char* name : {"transA", "transB"}) {
    if (attributes.flag(name)) flags.set(name, int64_t{1});
  }
  return graph.emit(flags.entries().empty() ? "MatMul" : "sardonyx.TransposedMatMul", {a, b}, flags);
}

/// Also com.microsoft's FusedGemm.
std::vector<Edge*> expand_gemm(Builder& graph, const Node& node) {
  const Attributes& attributes = node.attributes;
  Edge* a = node.inputs[0];
  Edge* y = emit_product(graph, a, node.inputs[1], attributes);
  y = scaled(graph, y, attributes.real("alpha", 1), a);
  if (const float beta = attributes.real("beta", 1); node.input(2) != nullptr && beta != 0) {
    y = graph.emit("Add", {y, scaled(graph, node.inputs[2], beta, a)});
  }
  if (!attributes.has("activation")) return {y};
  Attributes parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (attributes.has("activation_" + name)) parameters.set(name, attributes.real("activation_" + name));
  }
  const OpDef* activation = find_op(domains::onnx, attributes.text("activation"));
  require(activation != nullptr && activation->has(kElementwise), "'{}' is no activation",
          attributes.text("activation"));
  return {graph.emit(activation->name, {y}, parameters)};
}

std::vector<Edge*> expand_fused_matmul(Builder& graph, const Node& node) {
  // The first axis moves to just before the last.
  const auto operand = [&](int i, std::string_view flag) {
    Edge* x = node.inputs[i];
    if (!node.attributes.flag(flag)) return x;
    require(x->type.rank() >= 3, "{} needs an input whose rank is known and at least 3", flag);
    Shape order = numbers_below(x->type.rank());
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    return graph.transpose(x, order);
  };
  Edge* a = operand(0, "transBatchA");
  Edge* y = emit_product(graph, a, operand(1, "transBatchB"), node.attributes);
  return {scaled(graph, y, node.attributes.real("alpha", 1), node.inputs[0])};
}

}  // namespace

SARDONYX_OP(onnx, MatMul, MatMul, .inputs = {2, 2});
SARDONYX_OP(sardonyx, TransposedMatMul, MatMul, .inputs = {2, 2});
SARDONYX_OP(onnx, Gemm, Composite<expand_gemm>, .inputs = {2, 3});
SARDONYX_OP(microsoft, FusedGemm, Composite<expand_gemm>, .inputs = {2, 3});
SARDONYX_OP(microsoft, FusedMatMul, Composite<expand_fused_matmul>, .inputs = {2, 2});
SARDONYX_OP(sardonyx, Linear, Linear, .inputs = {2, 4}, .overwritable_input = 3);
SARDONYX_OP(sardonyx, GatherColumns, GatherColumns, .inputs = {2, 2});

}  // namespace sardonyx
