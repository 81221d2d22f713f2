#pragma once

// Scaled dot-product attention: `softmax(masks(softcap(scale * Q K'))) V`, for many heads at once.

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "base/workspace.h"
#include "kernels/attention/encoding.h"

namespace sardonyx::kernels {

inline constexpr int kMostScoreMasks = 3;
inline constexpr float kMaskedScore = -std::numeric_limits<float>::infinity();

struct ScoreMask {
  enum class Kind {
    kAdd,
    kKeepWhereTrue,  ///< The elements are bools, and the other scores become `fill`.
    kKeepWhereFalse,
    kMultiply,
    kAtLeast,  ///< The elements are bounds, and none is NaN.
    kAtMost,
  };

  Kind kind = Kind::kAdd;
  /// A row for each query. The column stride is 1 or 0.
  HeadMatrices<const void> values;
  float fill = kMaskedScore;

  bool holds_bools() const { return kind == Kind::kKeepWhereTrue || kind == Kind::kKeepWhereFalse; }
  const std::byte* address(int64_t offset, int64_t query, int64_t key) const {
    const int64_t element = offset + query * values.row_stride + key * values.column_stride;
    return holds_bools() ? static_cast<const std::byte*>(values.data) + element : values.address(element);
  }
};

/// Of keys, or of queries.
struct KeyRange {
  int64_t begin;
  int64_t end;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  KeyRange within(KeyRange other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  /// The smallest range that holds both.
  KeyRange joined(KeyRange other) const {
    if (size() == 0 || other.size() == 0) return size() == 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  bool operator==(const KeyRange&) const = default;
};

/// What the masks leave one query of its keys.
struct LiveKeys {
  /// Those outside weigh nothing.
  KeyRange range;
  /// How far the masks put each of those below some key inside.
  float gap;
  /// Whether the masks leave the scores inside as they are.
  bool is_unmasked;
};

/// One head of one sequence. Neighbours with the same keys and values read those once.
struct AttentionHead {
  int64_t query = 0;
  int64_t key = 0;
  int64_t value = 0;
  int64_t output = 0;
  std::array<int64_t, kMostScoreMasks> masks = {};
  /// The keys from here on are padding, and never read.
  int64_t key_count = 0;
  /// The key that the first query's window is centred on.
  int64_t position = 0;
  /// A score that takes part in the softmax and has no value.
  float sink = kMaskedScore;
  /// Nothing reads the results of the other queries, so they may be left as zeros.
  KeyRange needed_queries = {0, std::numeric_limits<int64_t>::max()};
  /// For `attend` to set: one for each query, and the keys that are live for any that is needed.
  const LiveKeys* live = nullptr;
  KeyRange live_for_any = {};
};

struct Attention {
  static constexpr int64_t kUnbounded = int64_t{1} << 61;

  /// Which rows of the softmax are zeros, though the formula gives NaN.
  enum class ZeroRows { kNone, kFullyMasked, kAllNan };
  enum class ScoreStage { kScaled, kCapped, kMasked, kNormalized };

  std::span<const AttentionHead> heads = {};
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  /// Queries, masks and the output are floats or doubles. Any double takes the plain path.
  HeadMatrices<const void> query = {};
  HeadMatrices<const void> key = {};
  HeadMatrices<const void> value = {};
  /// It may take the place of the queries, if each head has its own.
  HeadMatrices<void> output = {};

  double scale = 1;
  /// Unless 0, scores become `softcap * tanh(score / softcap)`.
  float softcap = 0;
  /// Applied in order.
  std::array<ScoreMask, kMostScoreMasks> masks = {};
  int mask_count = 0;
  /// How many keys a query sees on each side of its own position. Causal attention sees none on the right.
  int64_t left_window = kUnbounded;
  int64_t right_window = kUnbounded;
  ZeroRows zero_rows = ZeroRows::kNone;

  /// If set, receives dense `heads x queries x keys` scores of the output's type, on the plain path.
  void* scores = nullptr;
  ScoreStage score_stage = ScoreStage::kScaled;

  KeyRange needed_queries(const AttentionHead& head) const {
    return head.needed_queries.within({0, queries});
  }
  KeyRange visible_keys(const AttentionHead& head, int64_t query_index) const {
    return head.live != nullptr ? head.live[query_index].range : window(head, query_index);
  }
  /// Both ends rise with the query.
  KeyRange window(const AttentionHead& head, int64_t query_index) const {
    const int64_t centre = head.position + query_index;
    return {std::clamp<int64_t>(centre - left_window, 0, head.key_count),
            std::clamp<int64_t>(centre + right_window + 1, 0, head.key_count)};
  }
  double flops() const {
    int64_t rows = 0;
    for (const AttentionHead& head : heads) rows += needed_queries(head).size();
    return 2.0 * rows * keys * (depth + value_depth);
  }
};

/// Works on tiles of scores that stay in the cache, with a running softmax.
void attend(const Attention& given, Workspace& workspace);

/// Follows the formula a row at a time, in double precision. `attend` calls it for what it is not tuned for.
void attend_plainly(const Attention& attention, Workspace& workspace);

}  // namespace sardonyx::kernels
