#pragma once

#include "base/stop_checks.h"
#include "graph/attributes.h"
#include "kernels/image/window.h"

namespace sardonyx {

/// The attributes that convolutions and pools share: kernel_shape, strides, dilations, pads, auto_pad and
/// ceil_mode.
class WindowAttributes {
 public:
  explicit WindowAttributes(const Attributes& attributes);
  /// Unlike a convolution, a pool has one window on an input that falls short of it by less than a stride.
  static WindowAttributes of_pool(const Attributes& attributes);

  /// Empty if the attribute is missing.
  const Shape& kernel_shape() const { return kernel_shape_; }

  /// The output's spatial sizes, from the input's and the kernel's. Validates the attributes against them.
  Dims output_sizes(const Dims& input, const Shape& kernel) const;
  kernels::Window resolve(const Shape& input, const Shape& kernel) const;

  enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };
  AutoPad auto_pad() const { return auto_pad_; }
  /// Kernel, stride, dilation and explicit padding of each axis, without input and output sizes.
  kernels::Window geometry(const Shape& kernel) const;

 private:
  Shape kernel_shape_;
  Shape strides_;
  Shape dilations_;
  Shape pads_;
  AutoPad auto_pad_;
  bool ceil_mode_;
  bool may_overhang_ = false;
};

/// Calls `visit(window's position, tap, image's position)` for each tap that lies inside the image.
void for_each_tap(const kernels::Window& window, StopChecks& checks,
                  FunctionRef<void(int64_t, int64_t, int64_t)> visit);

/// Where the spatial and channel axes of an image-like tensor are. Lowering sets `channels_last` on the nodes
/// of a convolution region, whose tensors are then `[batch, spatial..., channels]`.
struct ImageLayout {
  explicit ImageLayout(const Attributes& attributes) : channels_last(attributes.flag("channels_last")) {}

  // For `Shape` and `Dims` alike.
  template <class Sizes>
  auto channels(const Sizes& shape) const {
    require(shape.size() >= 2, "the input needs a batch and a channel axis, but has the shape {}", shape);
    return channels_last ? shape.back() : shape[1];
  }
  template <class Sizes>
  Sizes spatial(const Sizes& shape) const {
    require(shape.size() >= 3, "the input needs a batch, a channel and a spatial axis, but has the shape {}",
            shape);
    return channels_last ? Sizes(shape.begin() + 1, shape.end() - 1) : Sizes(shape.begin() + 2, shape.end());
  }
  template <class Sizes>
  Sizes shape(typename Sizes::value_type batch, typename Sizes::value_type channels, Sizes spatial) const {
    spatial.insert(channels_last ? spatial.end() : spatial.begin(), channels);
    spatial.insert(spatial.begin(), batch);
    return spatial;
  }

  bool channels_last;
};

}  // namespace sardonyx
