// Convolutions, and the pools that share depthwise convolution's shader.

#include <algorithm>

#include "ops/conv/conv_runner.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/products.h"

namespace sardonyx::vulkan {
namespace {

using kernels::WindowAxis;

constexpr int kMostSpatialAxes = 3;
constexpr int64_t kLeastFiltersOfTile = 8;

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
  const Epilogue epilogue(step, product_shape, 1);
  if (!kTransposed && channels == 1 && filters < kLeastFiltersOfTile) {
    Dispatch dispatch = epilogue.start(shaders::pool, step.input(0), step.input(1));
    slide_window(dispatch, code::kConvolve, shape.window, element_count(product_shape));
    dispatch.parameters.append({shape.output_channels, filters});
    return epilogue.finish(std::move(dispatch));
  }

  ProductSizes sizes{shape.groups, filters, shape.output_pixels(), channels * shape.taps()};
  sizes.split_for_tiles();
  const auto reads_own_pixel = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  };
  const bool is_pointwise = std::ranges::all_of(shape.window, reads_own_pixel) &&
                            kernels::product_of(shape.window, &WindowAxis::input) % 4 == 0;
  Dispatch dispatch = epilogue.start(shaders::conv, step.input(0), step.input(1), sizes.parts);
  append_window(dispatch.parameters, shape.window);
  sizes.append_to(dispatch.parameters);
  tile_product(step, dispatch, sizes);
  dispatch.constants.append(
      {kTransposed, sizes.depth % 4 == 0, is_pointwise, shape.window.size() == kMostSpatialAxes});
  append_vector(dispatch.constants, shape.window, &WindowAxis::kernel);
  epilogue.finish(std::move(dispatch), sizes.parts);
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

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
