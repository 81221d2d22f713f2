#pragma once

#include <optional>
#include <span>

#include "sardonyx/tensor.h"

namespace sardonyx::onnx {

/// The weights of a blocked convolution. Their shape says `[filters, inputs, height, width]`, with both
/// numbers of channels padded by zeros, but they lie as
///
///   [filters / block][inputs / block][height][width][input in block][filter in block]
///
/// or, where a filter has fewer inputs than a block, as `[filters / block][inputs][height][width][filter]`.
class BlockedFilters {
 public:
  /// Throws unless they are floats of four axes, none of them empty.
  explicit BlockedFilters(Tensor weights);

  const Tensor& stored() const { return weights_; }
  int64_t filters() const { return weights_.shape()[0]; }
  int64_t inputs() const { return weights_.shape()[1]; }
  int64_t taps() const { return taps_; }

  // The following need a `block` that divides the filters, and the inputs too unless it exceeds them.

  /// The first filters and their first inputs, in the standard order.
  Tensor unblocked(int64_t block, int64_t kept_filters, int64_t kept_inputs) const;
  /// How many filters or inputs at the end of the last block are all zeros. The block's first never counts.
  int64_t zero_filters(int64_t block) const;
  int64_t zero_inputs(int64_t block) const;

  /// By its position in memory, which may be misaligned.
  float at(int64_t position) const;

 private:
  /// The position of a weight.
  int64_t locate(int64_t block, int64_t filter, int64_t input, int64_t tap) const;

  Tensor weights_;
  int64_t taps_ = 0;
};

/// Whether the weights of a model lie in blocks of 8 or of 16, where their shapes allow both. None if their
/// values do not tell, as with weights that were never trained.
std::optional<int64_t> block_size_from_values(std::span<const BlockedFilters> convolutions);

}  // namespace sardonyx::onnx
