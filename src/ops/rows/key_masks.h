#pragma once

// Reads the masks of self-attention ahead of the attention, for the tokens that they hide.

#include <optional>

#include "graph/args.h"
#include "graph/attributes.h"
#include "kernels/attention/attention.h"

namespace sardonyx {

/// The masks of one attention, which are consecutive inputs.
struct MaskGroup {
  std::vector<int64_t> kinds;
  std::vector<float> fills;
  /// A key is hidden from a query if the masks put it this far below another.
  float gap;
  /// Whether a query that sees no key gets zeros, and not NaN.
  bool allows_blind_queries;

  /// From `mask_kinds` and `mask_fills`, and for each group `mask_counts`, `gaps` and `blind_queries`.
  static std::vector<MaskGroup> all_in(const Attributes& attributes);
};

/// A group of masks in one run.
class KeyMasks {
 public:
  /// Nothing if they do not suit that many sequences and tokens.
  static std::optional<KeyMasks> read(const MaskGroup& group, const Args& args, int first_input,
                                      int64_t batch, int64_t tokens);

  /// If not, the first query stands for all.
  bool differ_by_query() const { return differ_by_query_; }

  /// Sets the flags of the keys that the query sees in any head, if `seen` is given. False if the masks make
  /// its result NaN.
  bool mark_seen(int64_t sequence, int64_t query, bool* seen) const;
  /// The same for the keys whose scores the masks lower by less than the gap, whatever they do to the others.
  void mark_unmasked(int64_t sequence, int64_t query, bool* unmasked) const;

 private:
  /// Fills `offsets_`, and returns the largest.
  float read_offsets(int64_t sequence, int64_t head, int64_t query) const;

  const MaskGroup* group_ = nullptr;
  kernels::Attention attention_;
  std::array<Shape, kernels::kMostScoreMasks> strides_;
  int64_t heads_ = 1;
  bool differ_by_query_ = false;
  std::span<float> offsets_;
};

}  // namespace sardonyx
