#pragma once

// Float convolution. Tensors are channels-last, `[batch, spatial..., channels]`, unless a shape says
// otherwise.

#include <string_view>

#include "kernels/gemm/gemm.h"
#include "kernels/image/window.h"

namespace sardonyx::kernels {

struct ConvShape {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  Window window;
  /// Only a method that `takes_channels_first` heeds this; for the others, the caller transposes.
  bool channels_first = false;

  int64_t taps() const { return product_of(window, &WindowAxis::kernel); }
  int64_t input_pixels() const { return batch * product_of(window, &WindowAxis::input); }
  int64_t output_pixels() const { return batch * product_of(window, &WindowAxis::output); }
  int64_t group_inputs() const { return input_channels / groups; }
  int64_t group_outputs() const { return output_channels / groups; }
};

/// One way to convolve. Packing depends on channels and kernel alone, so it serves any batch and image size.
struct ConvMethod {
  /// Names the packed format.
  std::string_view format;
  int64_t (*packed_size)(const ConvShape&);
  /// From ONNX's order of weights, which may be misaligned.
  void (*pack)(const ConvShape&, const float* weights, float* packed, Workspace&);
  void (*run)(const ConvShape&, const float* x, const float* packed, float* y, const Epilogue&, Workspace&);
  bool takes_channels_first = false;
};

/// Fills in the inputs' sizes from the outputs'. Sizes that no memory could hold, as a model may declare, are
/// cut down, so that the choice of a method can count them.
ConvShape typical_shape(ConvShape outputs_only);

/// The fastest method at this size, by a cost model.
const ConvMethod& choose_conv_method(const ConvShape& typical, bool may_use_winograd);

/// The same for a transposed convolution, which takes no residual. The window is that of the convolution
/// which it is the transpose of, so its `input` sizes are those of the result.
const ConvMethod& choose_transposed_method(const ConvShape& typical);

/// A matrix product whose rows are gathered from the image. It takes every shape. Each group's weights are
/// a `PackedMatrix` whose depth runs over taps, then channels.
extern const ConvMethod kDirectConv;
/// For up to three spatial axes, and groups whose inputs divide both their outputs and a vector's lanes.
extern const ConvMethod kDepthwiseConv;
/// Vectors run along the image's rows, which suits few channels. For up to three spatial axes.
extern const ConvMethod kPlanarConv;

/// A product, whose parts are then summed. It takes every shape.
extern const ConvMethod kTransposedConv;
/// Like `kPlanarConv`, and without dilation.
extern const ConvMethod kPlanarTransposedConv;

/// Floats in a vector of the active instruction set.
int64_t vector_lanes();

}  // namespace sardonyx::kernels
