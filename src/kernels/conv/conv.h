#pragma once

// Float convolution on channels-last tensors: `[batch, spatial..., channels]`.

#include "kernels/gemm/gemm.h"
#include "kernels/image/window.h"

namespace sardonyx::kernels {

struct ConvShape {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  Window window;

  int64_t taps() const { return product_of(window, &WindowAxis::kernel); }
  int64_t input_pixels() const { return batch * product_of(window, &WindowAxis::input); }
  int64_t output_pixels() const { return batch * product_of(window, &WindowAxis::output); }
};

/// One way to convolve. Packing depends on channels and kernel alone, so it serves any batch and image size.
struct ConvMethod {
  int64_t (*packed_size)(const ConvShape&);
  /// From ONNX's order of weights, which may be misaligned.
  void (*pack)(const ConvShape&, const float* weights, float* packed, Workspace&);
  void (*run)(const ConvShape&, const float* x, const float* packed, float* y, const Epilogue&, Workspace&);
};

/// The fastest method at this size, by a cost model.
const ConvMethod& choose_conv_method(const ConvShape& typical, bool may_use_winograd);

/// A matrix product whose rows are gathered from the image. It takes every shape. Each group's weights are
/// a `PackedMatrix` whose depth runs over taps, then channels.
extern const ConvMethod kDirectConv;
/// For one channel in each group, and up to two spatial axes.
extern const ConvMethod kDepthwiseConv;
/// The transposed convolution, of every shape, without a residual. The window is that of the convolution
/// which it is the transpose of, so its `input` sizes are those of the result.
extern const ConvMethod kTransposedConv;

}  // namespace sardonyx::kernels
