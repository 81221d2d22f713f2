// Pools of 8-bit codes. With the codes alone they take the maximum. Given the scale and zero point of the
// codes, and then those of the result, they take the mean.

#include "graph/op.h"
#include "kernels/image/byte_pool.h"
#include "ops/quantized/codes.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

enum Input { kCodes, kScale, kZeroPoint, kResultScale, kResultZeroPoint };

void infer_types(Inference& node) {
  node.require_type(kCodes, kByteCodes);
  if (!node.has_input(kScale)) return;
  for (const int scale : {kScale, kResultScale}) {
    node.require_type(scale, kScales);
    node.require_same_type(kCodes, scale + 1);
    require_single(node, scale);
    require_single(node, scale + 1);
  }
}

kernels::BytePooling pooling_of(const Args& args) {
  const ElementType type = args.input(kCodes).type();
  if (!args.has_input(kScale)) return {kernels::Pooling::kMax, {code_type(type)}, {code_type(type)}};
  return {kernels::Pooling::kAverage, read_quantization(args, kScale, type),
          read_quantization(args, kResultScale, type)};
}

uint8_t* result_of(const Args& args) { return static_cast<uint8_t*>(args.output(0).raw_data()); }

/// Of channels-last images only.
struct BytePool {
  ImageLayout layout;
  WindowAttributes window;
  bool count_padding;

  explicit BytePool(const Attributes& attributes)
      : layout(attributes),
        window(WindowAttributes::of_pool(attributes)),
        count_padding(attributes.flag("count_include_pad")) {
    require(layout.channels_last, "it needs {}", "channels_last");
    require(
        !window.kernel_shape().empty() && element_count(window.kernel_shape()) <= kernels::kLargestByteWindow,
        "kernel_shape must cover at most {} pixels", kernels::kLargestByteWindow);
  }

  void infer(Inference& node) const {
    infer_types(node);
    const Dims& x = node.shape(kCodes);
    const Dims sizes = window.output_sizes(layout.spatial(x), window.kernel_shape());
    node.set_shape(0, layout.shape(x[0], layout.channels(x), sizes));
  }

  kernels::PoolTaps bind(const Args& args) const {
    return {window.resolve(layout.spatial(args.input(kCodes).shape()), window.kernel_shape()), count_padding,
            args.workspace()};
  }

  void run(const kernels::PoolTaps& taps, const Args& args) const {
    const Tensor& x = args.input(kCodes);
    kernels::pool_bytes(pooling_of(args), taps, x.shape().front(), x.shape().back(), bytes_of(x),
                        result_of(args), args.workspace());
  }
};

struct GlobalBytePool {
  ImageLayout layout;
  explicit GlobalBytePool(const Attributes& attributes) : layout(attributes) {}

  void infer(Inference& node) const {
    infer_types(node);
    const Dims& x = node.shape(kCodes);
    const Dims ones(layout.spatial(x).size(), 1);
    node.set_shape(0, layout.shape(x[0], layout.channels(x), ones));
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(kCodes);
    const int64_t results = args.output(0).size();
    const int64_t channels = layout.channels_last ? x.shape().back() : 1;
    kernels::pool_all_bytes(pooling_of(args), results / channels, x.size() / results, channels, bytes_of(x),
                            result_of(args), args.workspace());
  }
};

}  // namespace

SARDONYX_OP(sardonyx, BytePool, BytePool, .inputs = {1, 5});
SARDONYX_OP(sardonyx, GlobalBytePool, GlobalBytePool, .inputs = {1, 5});

}  // namespace sardonyx
