// The shapes of Conv and ConvTranspose. conv_runner.cc does the rest.

#include <algorithm>
#include <cmath>

#include "graph/op.h"
#include "ops/conv/conv_runner.h"

namespace sardonyx {
namespace {

Shape kernel_of(const Shape& weights) { return {weights.begin() + 2, weights.end()}; }

/// What both operators do alike.
struct Convolution {
  WindowAttributes window;
  ConvRunner runner;

  Convolution(const Attributes& attributes, bool transposed, ConvRunner::MethodChoice choose_method)
      : window(attributes), runner(attributes, transposed, choose_method) {}

  void infer_with(Inference& node,
                  FunctionRef<Dims(const Dims& input, const Shape& kernel)> output_sizes) const {
    const ImageLayout& layout = runner.layout();
    const Dim filters = runner.infer_channels(node);
    const Dims& weights = node.shape(1);
    const Dims input = node.input(0).shape.value_or(Dims(weights.size()));
    const Dims kernel(weights.begin() + 2, weights.end());
    const Dims spatial =
        all_numbers(kernel) ? output_sizes(layout.spatial(input), to_numbers(kernel)) : Dims(kernel.size());
    const Dims shape = layout.shape(input[0], filters, spatial);
    node.set_shape(0, node.has_input(3) ? broadcast(shape, node.shape(3)) : shape);
  }

  void prepare(Preparation& preparation) {
    const Tensor* weights = preparation.unaligned_constant(1);
    if (weights == nullptr) return;
    kernels::Window typical = window.geometry(kernel_of(weights->shape()));
    // The window's outputs are the pixels that a transposed convolution reads.
    const std::optional<Dims>& output =
        (runner.is_transposed() ? preparation.input(0) : preparation.output(0)).shape;
    const Dims sizes = output && output->size() == weights->shape().size() ? runner.layout().spatial(*output)
                                                                           : Dims(typical.size());
    // Where a size varies, go by how networks are built: they trade pixels for channels at about equal work.
    constexpr double kTypicalPixelsTimesChannelPairs = 13e6;
    const double channel_pairs = static_cast<double>(std::max<int64_t>(product(weights->shape(), 0, 2), 1));
    const double pixels = std::max(kTypicalPixelsTimesChannelPairs / channel_pairs, 49.0);
    const auto open_axes = static_cast<double>(std::ranges::count(sizes, false, &Dim::is_number));
    for (size_t i = 0; i < typical.size(); ++i) {
      // Few channels would suggest sizes that nothing has.
      constexpr double kLongestSide = 4096;
      typical[i].output = sizes[i].is_number()
                              ? sizes[i].number()
                              : std::lround(std::min(std::pow(pixels, 1 / open_axes), kLongestSide));
    }
    const int64_t batch =
        output && !output->empty() && output->front().is_number() ? output->front().number() : 1;
    runner.pack(preparation, std::move(typical), batch);
  }

  void run(const ConvRunner::Plan& plan, const Args& args) const { runner.run(plan, args); }
  double flops(const Args& args) const { return runner.flops(args); }
};

/// Also FusedConv: `activation(convolution + bias + residual)`, where the residual is broadcast.
struct Conv : Convolution {
  explicit Conv(const Attributes& attributes)
      : Convolution(attributes, false, &kernels::choose_conv_method) {}

  void infer(Inference& node) const {
    infer_with(node,
               [&](const Dims& input, const Shape& kernel) { return window.output_sizes(input, kernel); });
  }

  ConvRunner::Plan bind(const Args& args) const {
    return runner.bind(args, window.resolve(runner.layout().spatial(args.input(0).shape()),
                                            kernel_of(args.input(1).shape())));
  }
};

struct ConvTranspose : Convolution {
  using AutoPad = WindowAttributes::AutoPad;
  Shape output_padding;
  Shape output_shape;

  explicit ConvTranspose(const Attributes& attributes)
      : Convolution(attributes, true,
                    [](const kernels::ConvShape& shape, bool /*may_use_winograd*/) -> auto& {
                      return kernels::choose_transposed_method(shape);
                    }),
        output_padding(attributes.integers("output_padding")),
        output_shape(attributes.integers("output_shape")) {
    const auto is_size = [](int64_t size) { return size >= 0 && size < int64_t{1} << 40; };
    require(std::ranges::all_of(output_padding, is_size) && std::ranges::all_of(output_shape, is_size),
            "output_padding {} and output_shape {} must hold sizes", output_padding, output_shape);
  }

  bool pads_itself() const {
    return window.auto_pad() == AutoPad::kSameUpper || window.auto_pad() == AutoPad::kSameLower;
  }

  Dim unpadded_size(const Dim& input, const kernels::WindowAxis& axis, size_t i) const {
    return (input - 1) * axis.stride + (axis.extent() + (output_padding.empty() ? 0 : output_padding[i]));
  }

  Dims output_sizes(const Dims& input, const Shape& kernel) const {
    const size_t rank = kernel.size();
    const kernels::Window geometry = window.geometry(kernel);
    require(output_padding.empty() || output_padding.size() == rank, "output_padding must have {} entries",
            rank);
    require(output_shape.empty() || output_shape.size() == rank || output_shape.size() == rank + 2,
            "output_shape must have {} entries", rank);
    Dims sizes;
    for (size_t i = 0; i < rank; ++i) {
      const kernels::WindowAxis& axis = geometry[i];
      const Dim size = !output_shape.empty() ? output_shape[output_shape.size() - rank + i]
                       : pads_itself()
                           ? input[i] * axis.stride
                           : unpadded_size(input[i], axis, i) - (axis.pad_before + axis.pad_after);
      require(!size.is_negative(), "the pads exceed the output along spatial axis {}", i);
      sizes.push_back(size);
    }
    return sizes;
  }

  void infer(Inference& node) const {
    infer_with(node, [&](const Dims& input, const Shape& kernel) { return output_sizes(input, kernel); });
  }

  ConvRunner::Plan bind(const Args& args) const {
    const Shape input = runner.layout().spatial(args.input(0).shape());
    const Shape output = runner.layout().spatial(args.output(0).shape());
    kernels::Window resolved = window.geometry(kernel_of(args.input(1).shape()));
    for (size_t i = 0; i < resolved.size(); ++i) {
      kernels::WindowAxis& axis = resolved[i];
      axis.input = output[i];
      axis.output = input[i];
      if (output_shape.empty() && !pads_itself()) continue;
      const int64_t total = std::max<int64_t>(unpadded_size(input[i], axis, i).number() - output[i], 0);
      axis.pad_before = window.auto_pad() == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    }
    return runner.bind(args, std::move(resolved));
  }
};

}  // namespace

SARDONYX_OP(onnx, Conv, Conv, .inputs = {2, 3});
SARDONYX_OP(microsoft, FusedConv, Conv, .inputs = {2, 4}, .overwritable_input = 3);
SARDONYX_OP(sardonyx, FusedConv, Conv, .inputs = {2, 4}, .overwritable_input = 3);
SARDONYX_OP(onnx, ConvTranspose, ConvTranspose, .inputs = {2, 3});
SARDONYX_OP(sardonyx, FusedConvTranspose, ConvTranspose, .inputs = {2, 3});

}  // namespace sardonyx
