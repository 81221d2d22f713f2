// Matrix products.

#include "providers/vulkan/ops/products.h"

#include <algorithm>
#include <bit>

#include "ops/fused_activation.h"
#include "providers/vulkan/operators.h"

namespace sardonyx::vulkan {
namespace {

static_assert(static_cast<int>(kernels::Activation::Kind::kClip) == code::kClamp &&
                  static_cast<int>(kernels::Activation::Kind::kMish) == code::kMish,
              "the shaders' codes follow the order of the activations");

/// Up to here, reading the right operand takes longer than the arithmetic, and shaders/matvec.comp serves.
constexpr int64_t kMostVectors = 8;

/// How shaders/matvec.comp shares a product among threads.
struct VectorSplit {
  VectorSplit(const ProductSizes& sizes, bool runs_along_depth, int64_t step_depth)
      : row_groups(ceil_div(sizes.rows, 4)), steps(ceil_div(sizes.depth, step_depth)) {
    // Lanes that follow the depth are many, if the columns alone would leave threads idle. Otherwise eight
    // threads, and their cache line, follow the columns.
    const int64_t quads = sizes.matrices * ceil_div(sizes.columns, 4);
    while (runs_along_depth && lanes < code::kGroupSize && 4 * lanes <= steps &&
           (quads * lanes < 4 * kEnoughGroups * code::kGroupSize || lanes < 32))
      lanes *= 2;
    groups = sizes.matrices * row_groups * ceil_div(sizes.columns, 4 * code::kGroupSize / lanes);
  }

  int64_t row_groups;
  int64_t steps;
  int64_t lanes = 16;
  int64_t groups = 0;
};

/// Also TransposedMatMul, and Linear, whose weights are one matrix.
void matmul(const Step& step) {
  const DeviceTensor a = step.input(0);
  const DeviceTensor b = step.packed_input(1);
  const bool transposes_a = a.shape.size() > 1 && step.attributes().flag("transA");
  const bool transposes_b = b.shape.size() > 1 && step.attributes().flag("transB");
  const auto batch_of = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2));
  };
  const Shape a_batch = batch_of(a.shape);
  const Shape b_batch = batch_of(b.shape);
  const int64_t depth = a.shape.end()[transposes_a ? -2 : -1];
  const int64_t columns = b.shape.size() == 1 ? 1 : b.shape.end()[transposes_b ? -2 : -1];
  int64_t rows = a.shape.size() == 1 ? 1 : a.shape.end()[transposes_a ? -1 : -2];

  Shape product_shape = a.shape;
  product_shape.back() = columns;
  // The shape matters only to Linear's bias and residual.
  const Epilogue epilogue(step, product_shape, product_shape.size() - 1);
  Words starts;
  int64_t matrices = 1;
  if (element_count(b_batch) == 1 && !transposes_a) {
    rows *= element_count(a_batch);
  } else {
    const Shape batch = to_numbers(broadcast(to_dims(a_batch), to_dims(b_batch)));
    const Shape a_strides = broadcast_strides(a_batch, batch);
    const Shape b_strides = broadcast_strides(b_batch, batch);
    matrices = element_count(batch);
    for (int64_t i = 0; i < matrices; ++i) {
      starts.append(
          {offset_of(i, batch, a_strides) * rows * depth, offset_of(i, batch, b_strides) * depth * columns});
    }
  }
  multiply(step, {{matrices, rows, columns, depth}, a, b, transposes_a, transposes_b, starts}, epilogue);
}

constexpr Operator kOperators[] = {
    {"MatMul", matmul, unless_floats},
    {"sardonyx.TransposedMatMul", matmul, unless_floats},
    {"sardonyx.Linear", matmul, unless_floats},
};

}  // namespace

Function activation_of(const Step& step) {
  const kernels::Activation activation = fused_activation(step.attributes());
  return {static_cast<int>(activation.kind), activation.alpha, activation.beta};
}

Epilogue::Epilogue(const Step& step, Shape product_shape, size_t channel_axis, int bias_input)
    : step_(step),
      bias_(step.optional_input(bias_input)),
      residual_(step.optional_input(bias_input + 1)),
      activation_(activation_of(step)),
      run_(product(product_shape, channel_axis + 1, product_shape.size())) {
  const int64_t size = step.output().size();
  broadcasts_ = residual_ && (residual_->size() != size || element_count(product_shape) != size);
  product_ = broadcasts_ ? step.temporary(ElementType::kFloat, std::move(product_shape)) : step.output();
}

Dispatch Epilogue::start(Shader shader, const DeviceTensor& first, const DeviceTensor& second,
                         int64_t parts) const {
  if (parts > 1)
    return Epilogue(step_, step_.temporary(ElementType::kFloat, {parts, product_.size()}))
        .start(shader, first, second);
  const bool adds_residual = residual_ && !broadcasts_;
  return {shader,
          {broadcasts_ ? code::kIdentity : activation_.code},
          {bias_.has_value(), adds_residual, activation_.alpha, activation_.beta},
          {first.buffer, second.buffer, bias_.value_or(first).buffer,
           (adds_residual ? *residual_ : first).buffer},
          {product_.buffer},
          0};
}

void Epilogue::finish(Dispatch dispatch, int64_t parts) const {
  const DeviceTensor sums = {ElementType::kFloat, {}, dispatch.writes.front()};
  step_.dispatch(std::move(dispatch));
  if (parts > 1) {
    Dispatch adding = start(shaders::add_parts, sums, sums);
    adding.parameters.append({product_.size(), parts, run_, bias_ ? bias_->size() : 1});
    adding.groups = groups_for(product_.size());
    adding.loop_rounds = parts;
    step_.dispatch(std::move(adding));
  }
  if (broadcasts_)
    apply(step_, activation_, {applied(step_, {code::kAdd}, {product_, *residual_})}, step_.output());
}

void multiply(const Step& step, Matrices matrices, const Epilogue& epilogue) {
  auto& [sizes, left, right, transposes_left, transposes_right, starts, blocks] = matrices;
  if (sizes.matrices * sizes.rows * sizes.columns == 0) return;
  const int64_t bits = blocks ? blocks->bits : 8;
  const bool has_few_rows = sizes.rows <= kMostVectors && !transposes_left;
  const VectorSplit vectors(sizes, transposes_right, 32 / bits);
  if (has_few_rows) {
    // A second dispatch pays only for lanes that would take many steps.
    sizes.split(vectors.groups, 16 * vectors.lanes * 32 / bits);
  } else {
    sizes.split_for_tiles();
  }

  Dispatch dispatch =
      epilogue.start(has_few_rows ? shaders::matvec : shaders::matmul, left, right, sizes.parts);
  if (has_few_rows) {
    dispatch.constants.append(
        {ceil_div(sizes.rows, vectors.row_groups), vectors.lanes, step.features().subgroups});
    dispatch.groups = vectors.groups * sizes.parts;
    constexpr int64_t kRoundsAfterSteps = 32;
    dispatch.loop_rounds = vectors.steps / sizes.parts / vectors.lanes + kRoundsAfterSteps;
    // Decoding a weight costs about as much as the four rows that may share it.
    const int64_t weights = 4 * (32 / bits) * ceil_div(vectors.steps, sizes.parts * vectors.lanes);
    dispatch.work = static_cast<double>(dispatch.groups * code::kGroupSize) *
                    static_cast<double>(8 * (weights + kRoundsAfterSteps));
  } else {
    tile_product(step, dispatch, sizes);
  }
  const std::optional<DeviceTensor> zero_points = blocks ? blocks->zero_points : std::nullopt;
  dispatch.constants.append({!transposes_left, transposes_right,
                             (transposes_left ? sizes.rows : sizes.depth) % 4 == 0,
                             (transposes_right ? sizes.depth : sizes.columns) % 4 == 0, right.encoding(),
                             bits, zero_points ? zero_points->encoding() : code::kAbsent});
  sizes.append_to(dispatch.parameters);
  if (blocks) {
    const int64_t count = ceil_div(sizes.depth, blocks->size);
    dispatch.parameters.append({count, std::countr_zero(static_cast<uint64_t>(blocks->size)),
                                zero_points && zero_points->is_packed ? round_up(count, 8 / bits) : count});
  }
  dispatch.reads.insert(dispatch.reads.end(),
                        {sizes.matrices > 1 ? step.table(starts) : left.buffer,
                         (blocks ? blocks->scales : left).buffer, zero_points.value_or(left).buffer});
  epilogue.finish(std::move(dispatch), sizes.parts);
}

DeviceTensor times_transposed(const Step& step, const DeviceTensor& a, const DeviceTensor& b) {
  DeviceTensor y = step.temporary(ElementType::kFloat, {a.shape[0], b.shape[0]});
  multiply(step, {{1, a.shape[0], b.shape[0], a.shape[1]}, a, b, false, true}, Epilogue(step, y));
  return y;
}

std::span<const Operator> product_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
