// Convolutions of 8-bit tensors. graph/integer_product.h describes the inputs.

#include <algorithm>

#include "graph/op.h"
#include "kernels/vector/strided_copy.h"
#include "ops/fused_activation.h"
#include "ops/quantized/integer_operands.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

using namespace integer_product;

/// It works on channels-last images; others are transposed on the way in and out.
class IntegerConv {
 public:
  explicit IntegerConv(const Attributes& attributes)
      : window_(attributes),
        layout_(attributes),
        groups_(attributes.integer("group", 1)),
        activation_(fused_activation(attributes)) {
    require(groups_ > 0, "group must be positive, but is {}", groups_);
  }

  void infer(Inference& node) const {
    infer_types(node);
    require(!node.has_input(kResidual), "a convolution of integers cannot have a {}", "residual");
    const Shape weights = to_numbers(node.shape(kWeights));
    require(weights.size() >= 3, "the weights need at least 3 axes, but have the shape {}", weights);
    require(weights[0] % groups_ == 0, "{} output channels do not divide into {} groups", weights[0],
            groups_);
    const Dims& x = node.shape(kData, static_cast<int>(weights.size()));
    unify(layout_.channels(x), Dim(weights[1]) * groups_, "the channels of the input and the weights");
    const Dims shape =
        layout_.shape(x[0], weights[0], window_.output_sizes(layout_.spatial(x), kernel_of(weights)));
    node.set_shape(0, shape);
    require_single(node, kDataZeroPoint);
    require_single(node, kDataScale);
    for (const int i : {kWeightZeroPoint, kWeightScale}) {
      if (!node.has_input(i) || product(node.shape(i)).number() == 1) continue;
      require(may_be_equal(node.shape(i), {weights[0]}),
              "input {} must have one element for all or for each output channel, but has the shape {}", i,
              node.shape(i));
    }
    check_addends(node, weights[0], shape);
  }

  void prepare(Preparation& preparation) {
    const ConstantWeights weights(preparation, 0);
    if (!weights.usable || weights.codes->shape()[0] % groups_ != 0) return;
    for (int64_t part = 0; part < part_count(weights.codes->shape()); ++part) {
      packed_.push_back(preparation.packed(
          {{kWeights, kWeightZeroPoint}, "byte filters", {groups_, part}},
          [&](Workspace& workspace) { return pack(*weights.codes, weights.zero_points, part, workspace); }));
    }
  }

  struct Plan {
    /// Of the padded, channels-last input; 0 if the input serves as it is.
    int64_t padded_size = 0;
    /// Where the input's first element lies in that.
    int64_t origin = 0;
    kernels::StridedCopy copy_in;
    kernels::StridedCopy copy_out;
    std::vector<int64_t> window_starts;
    std::vector<int64_t> pieces;
  };

  Plan bind(const Args& args) const {
    const Tensor& x = args.input(kData);
    const Shape& weights = args.input(kWeights).shape();
    const kernels::Window window = window_.resolve(layout_.spatial(x.shape()), kernel_of(weights));
    const Shape image = channels_to_end(x.shape());
    Shape padded = image;
    for (size_t i = 0; i < window.size(); ++i) {
      const kernels::WindowAxis& axis = window[i];
      padded[i + 1] = std::max(axis.pad_before + axis.input, (axis.output - 1) * axis.stride + axis.extent());
    }
    const int64_t padded_size = element_count(padded);
    const Shape strides = strides_of(padded);
    Plan plan;
    plan.window_starts = spread({0}, image[0], strides[0]);
    plan.pieces = {0};
    for (size_t i = 0; i < window.size(); ++i) {
      const kernels::WindowAxis& axis = window[i];
      plan.origin += axis.pad_before * strides[i + 1];
      plan.window_starts =
          spread(plan.window_starts, axis.output, checked_multiply(axis.stride, strides[i + 1]));
      const bool is_contiguous =
          i + 1 == window.size() && axis.dilation == 1 && part_count(weights) == 1 && !is_depthwise(weights);
      if (!is_contiguous)
        plan.pieces = spread(plan.pieces, axis.kernel, checked_multiply(axis.dilation, strides[i + 1]));
    }
    if (!layout_.channels_last || padded != image || x.type() == ElementType::kInt8) {
      plan.padded_size = padded_size;
      if (x.size() > 0) plan.copy_in = {1, image, channels_to_end(strides_of(x.shape())), strides};
    }
    if (!layout_.channels_last) {
      const Tensor& y = args.output(0);
      const Shape result = channels_to_end(y.shape());
      plan.copy_out = {size_of(y.type()), result, strides_of(result), channels_to_end(strides_of(y.shape()))};
    }
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    Workspace& workspace = args.workspace();
    const Tensor& weights = args.input(kWeights);
    const uint8_t* zero_point = unsigned_zero_points(args);
    const uint8_t* image = padded_image(plan, args, *zero_point);
    Tensor& y = args.output(0);
    void* result = layout_.channels_last ? y.raw_data()
                                         : workspace.scratch<std::byte>(static_cast<int64_t>(y.byte_size()));
    const int64_t channels = weights.shape()[0];
    const bool depthwise = is_depthwise(weights.shape());
    const int64_t parts = part_count(weights.shape());
    for (int64_t part = 0; part < parts; ++part) {
      const ScratchScope scope(workspace);
      const kernels::PackedBytes packed(
          packed_.empty() ? pack(weights, optional_input(args, kWeightZeroPoint), part, workspace).data()
                          : packed_[part]);
      const kernels::ByteRows rows{image + part * (groups_ / parts) * weights.shape()[1],
                                   std::ssize(plan.window_starts),
                                   0,
                                   plan.window_starts.data(),
                                   plan.pieces,
                                   {zero_point, 0}};
      const int64_t first = part * (channels / parts);
      auto output = output_at(args, result, channels, first, first, activation_);
      output.row_scales = per_channel<float>(optional_input(args, kDataScale));
      output.column_scales = per_channel<float>(optional_input(args, kWeightScale)).from(first);
      (depthwise ? kernels::int8_depthwise : kernels::int8_gemm)(rows, packed, output, workspace);
    }
    if (!layout_.channels_last) plan.copy_out.run(result, y.raw_data(), workspace);
  }

  double flops(const Args& args) const {
    const Shape& weights = args.input(kWeights).shape();
    return 2 * static_cast<double>(args.output(0).size()) *
           static_cast<double>(product(weights, 1, weights.size()));
  }

 private:
  static Shape kernel_of(const Shape& weights) { return {weights.begin() + 2, weights.end()}; }
  bool is_depthwise(const Shape& weights) const { return weights[0] == groups_ && weights[1] == 1; }

  Shape channels_to_end(Shape sizes) const {
    if (!layout_.channels_last) std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
    return sizes;
  }

  /// Follows each offset by the others of `count`, `step` apart.
  static std::vector<int64_t> spread(const std::vector<int64_t>& offsets, int64_t count, int64_t step) {
    std::vector<int64_t> all(checked_multiply(std::ssize(offsets), count));
    auto next = all.begin();
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < count; ++i) *next++ = offset + i * step;
    }
    return all;
  }

  static const uint8_t* padded_image(const Plan& plan, const Args& args, uint8_t zero_point) {
    const Tensor& x = args.input(kData);
    if (plan.padded_size == 0) return bytes_of(x);
    const bool is_signed = x.type() == ElementType::kInt8;
    auto* image = args.workspace().scratch<uint8_t>(plan.padded_size);
    if (plan.padded_size != x.size())
      std::fill_n(image, plan.padded_size, zero_point ^ (is_signed ? 0x80 : 0));
    plan.copy_in.run(x.raw_data(), image + plan.origin, args.workspace());
    if (is_signed) kernels::flip_sign_bits(image, image, plan.padded_size);
    return image;
  }

  /// How many products make the convolution. Groups that would fill little of a panel are joined, with zeros
  /// between them; a depthwise convolution is one.
  int64_t part_count(const Shape& weights) const {
    constexpr int64_t kPanel = 16;
    if (is_depthwise(weights)) return 1;
    const int64_t most_joined = std::max<int64_t>(kPanel / std::max<int64_t>(weights[0] / groups_, 1), 1);
    int64_t joined = std::min(most_joined, groups_);
    while (groups_ % joined != 0) --joined;
    return groups_ / joined;
  }

  std::span<const std::byte> pack(const Tensor& weights, const Tensor* zero_points, int64_t part,
                                  Workspace& workspace) const {
    const Shape& shape = weights.shape();
    const int64_t taps = product(shape, 2, shape.size());
    const int64_t columns = shape[0] / part_count(shape);
    const int64_t joined = is_depthwise(shape) ? 1 : groups_ / part_count(shape);
    const int64_t channels = joined * shape[1];
    const int64_t depth = channels * taps;
    const kernels::PerIndex<uint8_t> zeros = per_channel<uint8_t>(zero_points).from(part * columns);
    const uint8_t* codes = bytes_of(weights) + part * columns * shape[1] * taps;
    if (joined > 1 || (taps > 1 && channels > 1)) {
      auto* by_tap = workspace.scratch<uint8_t>(columns * depth);
      for (int64_t j = 0; joined > 1 && j < columns; ++j)
        std::fill_n(by_tap + j * depth, depth, zeros.value_or(j, 0));
      const int64_t filters = columns / joined;
      kernels::StridedCopy(1, Shape{joined, filters, taps, shape[1]},
                           Shape{filters * shape[1] * taps, shape[1] * taps, 1, taps},
                           Shape{filters * depth + shape[1], depth, channels, 1})
          .run(codes, by_tap, workspace);
      codes = by_tap;
    }
    using Use = kernels::ByteWeights::Use;
    const kernels::ByteWeights matrix{
        {codes, 1, depth}, depth, columns, weights.type() == ElementType::kInt8, zeros, Use::kManyRows};
    return (is_depthwise(shape) ? kernels::pack_depthwise_bytes : kernels::pack_bytes)(matrix, workspace);
  }

  WindowAttributes window_;
  ImageLayout layout_;
  int64_t groups_;
  kernels::Activation activation_;
  std::vector<const std::byte*> packed_;
};

}  // namespace

SARDONYX_OP(onnx, ConvInteger, IntegerConv, .inputs = {2, 4});
SARDONYX_OP(sardonyx, IntegerConv, IntegerConv, .inputs = {2, kInputCount});

}  // namespace sardonyx
