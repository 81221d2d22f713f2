#pragma once

// What the rules that reorder linear maps know of a convolution or a product with constant weights.

#include <optional>

#include "optimize/rule.h"

namespace sardonyx {

inline constexpr std::string_view kLinearMaps = "Conv|MatMul|sardonyx.TransposedMatMul";

/// What it costs to write a float and read it again, in multiply-adds.
inline constexpr double kPassCost = 8;
/// Estimates are rough, so a rewrite must bring the cost down to this share.
inline constexpr double kWorthwhile = 0.85;

/// An ungrouped convolution, or a product with a matrix, and its bias. Every output channel reads every input
/// channel, so a NaN reaches the same pixels in whatever order such maps are applied.
struct LinearMap {
  /// The map that makes `result`, which may be a product's sum with its bias. Its weights are worth copying.
  static std::optional<LinearMap> making(Edge* result);

  const Node* node;
  /// Of the result; and of the input too.
  int channel_axis;
  int64_t inputs;
  int64_t outputs;
  /// Empty for a product.
  Shape kernel;
  /// A constant with an element for each output, or null.
  Edge* bias;

  Edge* input() const { return node->inputs[0]; }
  int64_t taps() const;
  /// Whether it is a product without the bias that the next node adds.
  bool awaits_bias() const;
  /// Whether it reads beyond the image.
  bool is_padded() const;
  /// Whether each pixel of the result comes from the same pixel of the input alone.
  bool is_pointwise() const;
  /// The multiply-adds for a pixel of the result, if it had these numbers of channels.
  double cost(int64_t input_count, int64_t output_count) const;
  /// Whether they are finite, and neither so large nor so small that another order of the sums could
  /// overflow.
  bool has_ordinary_weights() const;
  /// Whether they are all short binary fractions, as those that select, count or subtract are. Its sums can
  /// then be exact, so it must see its input before anything rounds that.
  bool can_be_exact() const;

  /// The weights as `[outputs, inputs, taps]`.
  Edge* weights(Builder& graph) const;
  /// The bias as a vector, or null.
  Edge* bias_vector(Builder& graph) const;
  /// The same kind of map of `x`, with other weights and bias in those forms.
  Edge* emit(Builder& graph, Edge* x, Edge* new_weights, Edge* new_bias) const;
  /// Adds a vector over the channels to a result.
  Edge* add_bias(Builder& graph, Edge* result, Edge* vector) const;
};

/// How many elements the node's result has for each of its first input; nothing if only a run can tell.
std::optional<double> growth_of(const Node& node);

/// Whether the node is a Resize that treats all positions along this axis alike, and keeps a constant image
/// constant.
bool resizes_apart_from(const Node& node, int axis);

/// Such a Resize of `x`, which has any number of channels, and the axes of the node's input in this order.
Edge* repeat_resize(Builder& graph, const Node& resize, Edge* x, const Shape& order, int channel_axis);

}  // namespace sardonyx
