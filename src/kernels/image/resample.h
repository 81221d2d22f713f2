#pragma once

#include <vector>

#include "base/workspace.h"

namespace sardonyx::kernels {

/// How one axis is resized: output `o` is a weighted sum of `counts[o]` inputs, from `first[o]` on.
struct ResampledAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  /// Empty if the axis stays as it is.
  std::vector<int64_t> first = {};
  /// Room for `taps` for each output. Empty if the nearest input is taken.
  std::vector<double> weights = {};
  /// Fewer than `taps` near an edge. A weight of 0 would not do for the rest, since it lets a NaN in.
  std::vector<int64_t> counts = {};
};

/// Resizes a dense array along any of its axes, an output row at a time. Planned once, run many times.
class Resampler {
 public:
  /// No size is zero.
  Resampler(std::vector<ResampledAxis> axes, const Workspace& workspace);

  /// For axes without weights, and plain elements of any width.
  void copy_nearest(const void* x, void* y, size_t element_bytes, Workspace& workspace) const;
  /// For axes with weights. `T` is float or double.
  template <class T>
  void interpolate(const T* x, T* y, Workspace& workspace) const;

 private:
  /// The position of an output row along each of `outer_`.
  int64_t* position_of(int64_t row, Workspace& workspace) const;
  void advance(int64_t* position) const;
  /// Lists the input rows that an output row blends, with their weights, and returns their number.
  template <class T>
  int64_t source_rows(const int64_t* position, int64_t* rows, T* weights) const;
  template <class T>
  void resample_row(const T* x, T* y) const;

  /// These count the rows.
  std::vector<ResampledAxis> outer_;
  /// A row runs along this axis, in steps of `inner_` elements.
  ResampledAxis along_;
  std::vector<float> float_weights_;
  int64_t inner_ = 1;
  int64_t input_rows_ = 1;
  int64_t output_rows_ = 1;
  int64_t sources_per_row_ = 1;
};

}  // namespace sardonyx::kernels
