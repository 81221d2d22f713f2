// Matrix products and convolutions, and the pools that share depthwise convolution's shader.

#include "providers/vulkan/ops/products.h"

#include <algorithm>

#include "ops/conv/conv_runner.h"
#include "ops/fused_activation.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"

namespace sardonyx::vulkan {
namespace {

using kernels::WindowAxis;

constexpr int kMostSpatialAxes = 3;

static_assert(static_cast<int>(kernels::Activation::Kind::kClip) == code::kClamp &&
                  static_cast<int>(kernels::Activation::Kind::kMish) == code::kMish,
              "the shaders' codes follow the order of the activations");

/// `activation(product + bias + residual)`, as shaders/epilogue.glsl applies it. A residual that has to be
/// broadcast, or that broadcasts the product, is added by a pass of its own.
class Epilogue {
 public:
  Epilogue(const Step& step, const Shape& product_shape)
      : step_(step), bias_(step.optional_input(2)), residual_(step.optional_input(3)) {
    const kernels::Activation activation = fused_activation(step.attributes());
    activation_ = {static_cast<int>(activation.kind), activation.alpha, activation.beta};
    const int64_t size = step.output().size();
    broadcasts_ = residual_ && (residual_->size() != size || element_count(product_shape) != size);
    product_ = broadcasts_ ? step.temporary(ElementType::kFloat, product_shape) : step.output();
  }

  /// With the epilogue's constant, parameters and bindings. The caller appends its own.
  Dispatch start(Shader shader, const DeviceTensor& first, const DeviceTensor& second) const {
    const bool adds_residual = residual_ && !broadcasts_;
    return {shader,
            {broadcasts_ ? code::kIdentity : activation_.code},
            {bias_.has_value(), adds_residual, activation_.alpha, activation_.beta},
            {first.buffer, second.buffer, (bias_ ? *bias_ : first).buffer,
             (adds_residual ? *residual_ : first).buffer},
            {product_.buffer},
            0};
  }

  void finish(Dispatch dispatch) const {
    step_.dispatch(std::move(dispatch));
    if (broadcasts_)
      apply(step_, activation_, {applied(step_, {code::kAdd}, {product_, *residual_})}, step_.output());
  }

 private:
  const Step& step_;
  std::optional<DeviceTensor> bias_;
  std::optional<DeviceTensor> residual_;
  Function activation_ = {};
  bool broadcasts_;
  DeviceTensor product_;
};

/// Chooses the height of the tiles of shaders/tiled_product.glsl, and appends the sizes that its includers
/// take.
void tile_product(Dispatch& dispatch, int64_t matrices, int64_t rows, int64_t columns, int64_t depth) {
  // Tall tiles reuse the most, but a device has dozens of cores, and each needs several workgroups.
  constexpr int64_t kEnoughGroups = 128;
  const auto groups = [&](int64_t rows_per_thread) {
    return matrices * ceil_div(rows, rows_per_thread * code::kTileRowThreads) *
           ceil_div(columns, code::kTileColumns);
  };
  int64_t height = 8;
  while (height > 1 &&
         (rows <= height / 2 * code::kTileRowThreads || (height > 2 && groups(height) < kEnoughGroups))) {
    height /= 2;
  }
  dispatch.constants.append({height});
  dispatch.parameters.append({matrices, rows, columns, depth});
  dispatch.groups = groups(height);
  dispatch.loop_rounds = depth + depth / 8;
}

/// Also TransposedMatMul, and Linear, whose weights are one matrix.
void matmul(const Step& step) {
  const DeviceTensor a = step.input(0);
  const DeviceTensor b = step.input(1);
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
  const Epilogue epilogue(step, product_shape);  // The shape matters only to Linear's residual.
  Words starts;
  int64_t matrices = 1;
  if (element_count(b_batch) == 1 && !transposes_a) {
    rows *= element_count(a_batch);
    starts = {0, 0};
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
  Dispatch dispatch = epilogue.start(shaders::matmul, a, b);
  tile_product(dispatch, matrices, rows, columns, depth);
  dispatch.constants.append({transposes_b});
  dispatch.parameters.append({transposes_a ? 1 : depth, transposes_a ? rows : 1});
  dispatch.reads.push_back(step.table(starts));
  epilogue.finish(std::move(dispatch));
}

/// Appends a vector of shaders/window.glsl, innermost axis first.
void append_vector(Words& words, const kernels::Window& window, int64_t WindowAxis::* member) {
  for (int i = 0; i < kMostSpatialAxes; ++i)
    words.append({(i < std::ssize(window) ? window.rbegin()[i] : WindowAxis()).*member});
}

void append_window(Words& words, const kernels::Window& window) {
  for (const WindowAxis& axis : window) {
    // Every coordinate must fit a word.
    const Words::Word reach(axis.input + axis.output + axis.pad_before + axis.pad_after + axis.extent() +
                            axis.stride);
  }
  for (const auto member : {&WindowAxis::input, &WindowAxis::output, &WindowAxis::stride,
                            &WindowAxis::dilation, &WindowAxis::pad_before}) {
    append_vector(words, window, member);
    words.append({0});
  }
}

/// Completes a dispatch of shaders/pool.comp, up to its `extra`.
void slide_window(Dispatch& dispatch, int fold, const kernels::Window& window, int64_t outputs) {
  dispatch.constants.append({fold});
  append_window(dispatch.parameters, window);
  append_vector(dispatch.parameters, window, &WindowAxis::kernel);
  dispatch.parameters.append({outputs});
  dispatch.groups = groups_for(outputs);
  const int64_t taps = kernels::product_of(window, &WindowAxis::kernel);
  dispatch.loop_rounds = taps + 4 * taps / window.back().kernel;
}

template <bool kTransposed>
void convolution(const Step& step) {
  kernels::ConvShape shape = step.cpu_plan<ConvRunner::Plan>().shape;
  Shape product_shape = {shape.batch, shape.output_channels};
  for (WindowAxis& axis : shape.window) {
    if (kTransposed) std::swap(axis.input, axis.output);
    product_shape.push_back(axis.output);
  }
  const int64_t filters = shape.output_channels / shape.groups;
  const int64_t channels = shape.input_channels / shape.groups;
  const bool is_depthwise = !kTransposed && channels == 1 && filters < code::kTileRowThreads;

  const Epilogue epilogue(step, product_shape);
  Dispatch dispatch =
      epilogue.start(is_depthwise ? shaders::pool : shaders::conv, step.input(0), step.input(1));
  if (is_depthwise) {
    slide_window(dispatch, code::kConvolve, shape.window, element_count(product_shape));
    dispatch.parameters.append({shape.output_channels, filters});
  } else {
    append_window(dispatch.parameters, shape.window);
    tile_product(dispatch, shape.groups, filters, shape.output_pixels(), channels * shape.taps());
    dispatch.constants.append({kTransposed});
    append_vector(dispatch.constants, shape.window, &WindowAxis::kernel);
  }
  epilogue.finish(std::move(dispatch));
}

Objection unless_few_axes(int spatial_axes) {
  if (spatial_axes < 0) return "the rank of its weights is not known at load";
  if (spatial_axes <= kMostSpatialAxes) return std::nullopt;
  return format("its shader takes up to {} spatial axes", kMostSpatialAxes);
}

Objection object_to_convolution(const Node& node) {
  if (Objection objection = unless_floats(node)) return objection;
  return unless_few_axes(node.inputs[1]->type.rank() - 2);
}

template <int kFold>
void pool(const Step& step) {
  const DeviceTensor x = step.input(0);
  const DeviceTensor y = step.output();
  const auto attributes = WindowAttributes::of_pool(step.attributes());
  const kernels::Window window =
      attributes.resolve({x.shape.begin() + 2, x.shape.end()}, attributes.kernel_shape());
  Dispatch dispatch{
      shaders::pool, {code::kIdentity}, {false, false, 0.0F, 0.0F}, std::vector(4, x.buffer), {y.buffer}, 0};
  slide_window(dispatch, kFold, window, y.size());
  append_vector(dispatch.parameters, window, &WindowAxis::pad_after);
  dispatch.parameters.append({step.attributes().flag("count_include_pad")});
  step.dispatch(std::move(dispatch));
}

Objection object_to_pool(const Node& node) {
  if (Objection objection = unless_floats(node)) return objection;
  if (Objection objection = if_outputs_after_first_are_used(node, "indices")) return objection;
  if (node.attributes.integer("p", 2) != 2) return "its shader takes only p = 2";
  return unless_few_axes(static_cast<int>(node.attributes.integers("kernel_shape").size()));
}

constexpr Operator kOperators[] = {
    {"MatMul", matmul, unless_floats},
    {"sardonyx.TransposedMatMul", matmul, unless_floats},
    {"sardonyx.Linear", matmul, unless_floats},
    {"Conv", convolution<false>, object_to_convolution},
    {"microsoft.FusedConv", convolution<false>, object_to_convolution},
    {"sardonyx.FusedConv", convolution<false>, object_to_convolution},
    {"ConvTranspose", convolution<true>, object_to_convolution},
    {"sardonyx.FusedConvTranspose", convolution<true>, object_to_convolution},
    {"AveragePool", pool<code::kAdd>, object_to_pool},
    {"LpPool", pool<code::kNorm>, object_to_pool},
    {"MaxPool", pool<code::kMax>, object_to_pool},
};

}  // namespace

DeviceTensor times_transposed(const Step& step, const DeviceTensor& a, const DeviceTensor& b) {
  DeviceTensor y = step.temporary(ElementType::kFloat, {a.shape[0], b.shape[0]});
  Dispatch dispatch{shaders::matmul,
                    {code::kIdentity},
                    {false, false, 0.0F, 0.0F},
                    {a.buffer, b.buffer, a.buffer, a.buffer, step.table({0, 0})},
                    {y.buffer},
                    0};
  tile_product(dispatch, 1, a.shape[0], b.shape[0], a.shape[1]);
  dispatch.constants.append({true});
  dispatch.parameters.append({a.shape[1], 1});
  step.dispatch(std::move(dispatch));
  return y;
}

std::span<const Operator> product_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
