#pragma once

#include <optional>
#include <vector>

#include "graph/dim.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// What Transposes, Reshapes, Slices and Expands make of a source tensor, told in strides, so that an
/// operator can read the source in their place.
struct StridedView {
  static constexpr int64_t kRest = -1;

  /// Walks `size` times along an axis of the source. A `step` of 0 repeats elements.
  struct Factor {
    int64_t axis;
    int64_t step;
    /// `kRest` stands for the size of the axis over `step`.
    int64_t size;

    Dim extent(const Dims& source) const { return size == kRest ? floor_div(source[axis], step) : size; }
    int64_t extent(const Shape& source) const { return size == kRest ? source[axis] / step : size; }
  };
  /// Outermost first; none for a size of 1.
  using Axis = std::vector<Factor>;

  /// The first element, for each axis of the source.
  std::vector<int64_t> starts;
  std::vector<Axis> axes;

  /// The source as it is.
  static StridedView of(const Dims& source);

  /// Throws if the view reaches outside the source.
  Dims shape(const Dims& source) const;

  // Each of these gives nothing if strides cannot express the result, or if the sizes are too little known.
  std::optional<StridedView> transposed(const std::vector<int64_t>& permutation) const;
  std::optional<StridedView> reshaped(const Dims& source, const Dims& target) const;
  std::optional<StridedView> expanded(const Dims& source, const Dims& target) const;
  std::optional<StridedView> narrowed(size_t axis, int64_t start, int64_t size) const;

  /// Whether the last two axes each have one stride.
  bool ends_in_matrices() const;

  /// As an attribute.
  std::vector<int64_t> encoded() const;
  static StridedView decode(const std::vector<int64_t>& numbers);
};

}  // namespace sardonyx
