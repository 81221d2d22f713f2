#include "ops/conv/conv_runner.h"

#include "base/stop_checks.h"
#include "ops/fused_activation.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

using kernels::WindowAxis;

/// Exchanges the last two axes of `[batch, rows, columns]`.
kernels::StridedCopy exchange(int64_t batch, int64_t rows, int64_t columns) {
  return {
      sizeof(float), {{batch, rows, columns}}, {{rows * columns, columns, 1}}, {{rows * columns, 1, rows}}};
}

}  // namespace

const float* pack_filters(Preparation& preparation, int i, const kernels::ConvMethod& method,
                          const kernels::ConvShape& shape) {
  const auto* weights = preparation.unaligned_constant(i)->data<float>();
  const int64_t size = method.packed_size(shape);
  return preparation.packed<float>(
      {{i}, method.format, {shape.groups, size}}, size,
      [&](float* to, Workspace& workspace) { method.pack(shape, weights, to, workspace); });
}

ConvRunner::ConvRunner(const Attributes& attributes, bool transposed, MethodChoice choose_method)
    : transposed_(transposed),
      choose_method_(choose_method),
      may_use_winograd_(attributes.flag("winograd")),
      groups_(attributes.integer("group", 1)),
      layout_(attributes),
      activation_(fused_activation(attributes)) {
  require(groups_ >= 1, "group must be at least 1, but is {}", groups_);
}

Dim ConvRunner::infer_channels(Inference& node) const {
  const bool is_fused =
      layout_.channels_last || node.has_input(3) || activation_.kind != kernels::Activation::Kind::kIdentity;
  is_fused ? node.require_type(0, Types<float>{}) : node.require_type(0, kFloats);
  for (const int i : {1, 2, 3}) node.require_same_type(0, i);
  const Dims& weights = node.shape(1);
  require(weights.size() >= 3, "the weights need two channel axes and a spatial one, but have the shape {}",
          weights);
  require(!weights[0].is_number() || weights[0].number() % groups_ == 0, "{} channels cannot form {} groups",
          weights[0], groups_);
  const Dim grouped = weights[1] * groups_;
  const Dim filters = transposed_ ? grouped : weights[0];
  if (node.has_input(2)) unify(node.shape(2, 1)[0], filters, "the numbers of biases and output channels");
  if (node.input(0).shape) {
    unify(layout_.channels(node.shape(0, node.rank(1))), transposed_ ? weights[0] : grouped,
          "the channels of the input and of the weights");
  }
  return filters;
}

kernels::ConvShape ConvRunner::shape_of(const Shape& weights, int64_t batch, kernels::Window window) const {
  const int64_t grouped = weights[1] * groups_;
  return {batch,
          transposed_ ? weights[0] : grouped,
          transposed_ ? grouped : weights[0],
          groups_,
          std::move(window),
          !layout_.channels_last};
}

void ConvRunner::pack(Preparation& preparation, kernels::Window typical, int64_t typical_batch) {
  const Tensor& weights = *preparation.unaligned_constant(1);
  if (weights.type() != ElementType::kFloat || weights.size() == 0) return;
  const kernels::ConvShape shape =
      kernels::typical_shape(shape_of(weights.shape(), typical_batch, std::move(typical)));
  method_ = &choose_method_(shape, may_use_winograd_);
  packed_ = pack_filters(preparation, 1, *method_, shape);
}

ConvRunner::Plan ConvRunner::bind(const Args& args, kernels::Window window) const {
  const Shape spatial = transformed(window, transposed_ ? &WindowAxis::input : &WindowAxis::output);
  kernels::ConvShape shape = shape_of(args.input(1).shape(), args.input(0).shape()[0], std::move(window));
  Plan plan{shape, {args, 3, layout_.shape(shape.batch, shape.output_channels, spatial)}, {}, {}, {}};
  if (!layout_.channels_last) {
    plan.input_to_last =
        exchange(shape.batch, shape.input_channels, element_count(layout_.spatial(args.input(0).shape())));
    plan.output_to_last = exchange(shape.batch, shape.output_channels, element_count(spatial));
    plan.output_to_first = exchange(shape.batch, element_count(spatial), shape.output_channels);
  }
  return plan;
}

void ConvRunner::run(const Plan& plan, const Args& args) const {
  if (args.input(0).type() == ElementType::kDouble) return run_doubles(plan.shape, args);
  plan.residual.run(
      args, args.optional_in<float>(2), activation_,
      [&](float* y, const kernels::Epilogue& epilogue) { run_floats(plan, args, y, epilogue); });
}

void ConvRunner::run_floats(const Plan& plan, const Args& args, float* y, kernels::Epilogue epilogue) const {
  Workspace& workspace = args.workspace();
  // Winograd's weights cost too much to pack on every run.
  const kernels::ConvMethod& method = packed_ != nullptr ? *method_ : choose_method_(plan.shape, false);
  const float* weights = packed_;
  if (weights == nullptr) {
    auto* packed = workspace.scratch<float>(method.packed_size(plan.shape));
    if (args.input(1).size() > 0) method.pack(plan.shape, args.in<float>(1), packed, workspace);
    weights = packed;
  }
  if (layout_.channels_last || method.takes_channels_first)
    return method.run(plan.shape, args.in<float>(0), weights, y, epilogue, workspace);

  auto* input = workspace.scratch<float>(args.input(0).size());
  auto* output = workspace.scratch<float>(plan.residual.product_size());
  plan.input_to_last.run(args.in<float>(0), input, workspace);
  if (epilogue.residual != nullptr) {
    plan.output_to_last.run(epilogue.residual, output, workspace);
    epilogue.residual = output;
  }
  method.run(plan.shape, input, weights, output, epilogue, workspace);
  plan.output_to_first.run(output, y, workspace);
}

/// The definition, as it stands.
void ConvRunner::run_doubles(const kernels::ConvShape& shape, const Args& args) const {
  const int64_t x_pixels = product_of(shape.window, transposed_ ? &WindowAxis::output : &WindowAxis::input);
  const int64_t y_pixels = product_of(shape.window, transposed_ ? &WindowAxis::input : &WindowAxis::output);
  const int64_t taps = shape.taps();
  const int64_t channels = shape.input_channels / groups_;
  const int64_t filters = shape.output_channels / groups_;
  args.workspace().parallel_for(shape.batch * shape.output_channels, [&](int64_t plane, Workspace& local) {
    const int64_t filter = plane % shape.output_channels;
    const int64_t first_channel = filter / filters * channels;
    const double* x = args.in<double>(0) +
                      (plane / shape.output_channels * shape.input_channels + first_channel) * x_pixels;
    const double* weights =
        args.in<double>(1) +
        (transposed_ ? first_channel * filters + filter % filters : filter * channels) * taps;
    const int64_t channel_stride = transposed_ ? filters * taps : taps;
    double* y = args.out<double>(0) + plane * y_pixels;
    std::fill_n(y, y_pixels, args.has_input(2) ? args.in<double>(2)[filter] : 0);
    StopChecks checks(local);
    for_each_tap(shape.window, checks, [&](int64_t position, int64_t tap, int64_t pixel) {
      checks.count(2 * channels);
      for (int64_t channel = 0; channel < channels; ++channel) {
        y[transposed_ ? pixel : position] += x[channel * x_pixels + (transposed_ ? position : pixel)] *
                                             weights[channel * channel_stride + tap];
      }
    });
  });
}

double ConvRunner::flops(const Args& args) const {
  const Tensor& weights = args.input(1);
  const Tensor& slid_over = transposed_ ? args.input(0) : args.output(0);
  return 2.0 * static_cast<double>(slid_over.size()) *
         static_cast<double>(product(weights.shape(), 1, weights.shape().size()));
}

}  // namespace sardonyx
