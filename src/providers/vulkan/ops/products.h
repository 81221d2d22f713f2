#pragma once

// What matrix products and convolutions share.

#include "providers/vulkan/ops/boxes.h"

namespace sardonyx::vulkan {

/// A batch of products. Each may take its depth in parts, so that more workgroups share it. Those follow from
/// the sizes alone, since they decide the order of a sum.
struct ProductSizes {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t parts = 1;

  /// A part is whole slabs, and whole words of codes.
  int64_t part_depth() const { return round_up(ceil_div(depth, parts), 16); }
  /// Splits the depth if `groups` workgroups are too few for a device, into parts of at least `least_depth`.
  void split(int64_t groups, int64_t least_depth);
  void split_for_tiles() { split(matrices * ceil_div(rows, 64) * ceil_div(columns, 64), 256); }
  /// As PRODUCT_PARAMETERS.
  void append_to(Words& parameters) const;
};

/// Chooses the tile for a shader that includes shaders/tiled_product.glsl, and appends that file's constants.
void tile_product(const Step& step, Dispatch& dispatch, const ProductSizes& sizes);

inline constexpr Function kNoActivation = {code::kIdentity};
/// The one that is fused into the step.
Function activation_of(const Step& step);

/// `activation(product + bias + residual)`, as shaders/epilogue.glsl applies it. A residual that has to be
/// broadcast, or that broadcasts the product, is added by a pass of its own.
class Epilogue {
 public:
  /// The step's own, whose residual is the input after the bias. The bias runs along `channel_axis`.
  Epilogue(const Step& step, Shape product_shape, size_t channel_axis, int bias_input = 2);
  /// One without a residual, whose bias runs along the last axis.
  Epilogue(const Step& step, DeviceTensor result, std::optional<DeviceTensor> bias = {},
           const Function& activation = kNoActivation)
      : step_(step), bias_(std::move(bias)), activation_(activation), product_(std::move(result)) {}

  /// With the epilogue's constant, parameters and bindings. The caller appends its own.
  Dispatch start(Shader shader, const DeviceTensor& first, const DeviceTensor& second,
                 int64_t parts = 1) const;
  void finish(Dispatch dispatch, int64_t parts = 1) const;

 private:
  const Step& step_;
  std::optional<DeviceTensor> bias_;
  std::optional<DeviceTensor> residual_;
  Function activation_;
  /// How many neighbours have one bias.
  int64_t run_ = 1;
  bool broadcasts_ = false;
  DeviceTensor product_;
};

/// Weights in MatMulNBits's form, but for their codes.
struct Blocks {
  int64_t size;
  int64_t bits;
  DeviceTensor scales;
  std::optional<DeviceTensor> zero_points;
};

struct Matrices {
  ProductSizes sizes;
  DeviceTensor left;
  DeviceTensor right;
  bool transposes_left = false;
  bool transposes_right = false;
  /// Where the two operands of each product start, if there are several.
  Words starts = {};
  /// If set, `right` holds their codes, and is transposed.
  std::optional<Blocks> blocks = {};
};

void multiply(const Step& step, Matrices matrices, const Epilogue& epilogue);

/// The product of a matrix and another's transpose.
DeviceTensor times_transposed(const Step& step, const DeviceTensor& a, const DeviceTensor& b);

}  // namespace sardonyx::vulkan
