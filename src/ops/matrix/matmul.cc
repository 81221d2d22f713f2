// Matrix products. Gemm and com.microsoft's fused forms expand to MatMul, which rules then fuse into Linear.

#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "ops/kept_types.h"
#include "ops/matrix/linear.h"
#include "ops/matrix/packed_weights.h"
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
    dispatch_kept(kProductTypes, args.input(0).type(),
                  [&]<class T>() { multiply_batch<Unsigned<T>>(plan, args); });
  }

  template <class T>
  void multiply_batch(const Plan& plan, const Args& args) const {
    const kernels::ProductSize size = plan.size;
    const auto* left = static_cast<const T*>(args.input(0).raw_data());
    const auto* right = static_cast<const T*>(args.input(1).raw_data());
    auto* results = static_cast<T*>(args.output(0).raw_data());
    const auto multiply_range = [&](int64_t begin, int64_t end, Workspace& workspace) {
      for (int64_t i = begin; i < end; ++i) {
        const T* a = left + offset_of(i, plan.batch, plan.a_strides) * size.rows * size.depth;
        const T* b = right + offset_of(i, plan.batch, plan.b_strides) * size.depth * size.columns;
        kernels::multiply(size, matrix_at(a, size.rows, size.depth, transpose_a),
                          matrix_at(b, size.depth, size.columns, transpose_b),
                          results + i * size.rows * size.columns, size.columns, workspace);
      }
    };
    const int64_t count = element_count(plan.batch);
    if (count < args.workspace().threads()) return multiply_range(0, count, args.workspace());
    args.workspace().parallel_ranges(count, (size.rows + 8) * ceil_div(size.columns, 16) * size.depth + 100,
                                     multiply_range);
  }

  double flops(const Args& args) const {
    return 2.0 * static_cast<double>(args.output(0).size()) *
           static_cast<double>(Operand(args.input(0).shape(), transpose_a, true).columns);
  }
};

/// For ops/matrix/linear.h.
struct FloatWeights {
  static constexpr bool kAreHalves = false;
  bool transposed;
  kernels::PackedMatrix packed;

  explicit FloatWeights(const Attributes& attributes) : transposed(attributes.flag("transB")) {}

  void prepare(Preparation& preparation, int i) { packed = pack_weights(preparation, i, transposed); }

  kernels::PackedMatrix of(const Args& args, int i) const {
    if (packed.data != nullptr) return packed;
    const Operand b(args.input(i).shape(), transposed, false);
    return kernels::pack_matrix(
        matrix_at(args.in<float>(i), b.rows, b.columns, transposed), b.rows, b.columns,
        args.workspace().scratch<float>(kernels::packed_size(b.rows, b.columns)), args.workspace());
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
SARDONYX_OP(sardonyx, Linear, Linear<FloatWeights>, .inputs = {2, 4}, .overwritable_input = 3);
SARDONYX_OP(sardonyx, GatherColumns, GatherColumns<FloatWeights>, .inputs = {2, 2});

}  // namespace sardonyx
