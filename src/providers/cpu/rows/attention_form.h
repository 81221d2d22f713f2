#pragma once

// One description of the operators that do attention.

#include <optional>

#include "providers/cpu/rows/row_axes.h"

namespace sardonyx::rows {

struct AttentionForm {
  struct Operand {
    int input;
    RowAxes axes;
  };
  struct Mask {
    int input;
    /// A `kernels::ScoreMask::Kind`, or `row_sets::kPaddingMask`.
    int64_t kind;
    float fill;
  };

  RowAxes result;
  Operand query;
  /// The keys and the values, if they are as many as the queries, and only the masks hide any. Else empty.
  std::vector<Operand> keys;
  std::vector<Mask> masks;
  /// That of the scores, with which the masks are aligned from the right.
  int rank = 4;
  /// Whether a query that sees no key gets zeros, and not NaN.
  bool allows_blind_queries = true;
  /// The input that takes the set of rows whose results are needed, or -1.
  int rows_input = -1;
  /// If a score is at most `scale` times the product of `depth` adjacent features of each operand; else 0.
  int64_t depth = 0;
  double scale = 0;
};

bool is_attention(const Node& node);

/// Nothing unless the node is attention, and only its first result is used.
std::optional<AttentionForm> attention_form(const Node& node);

}  // namespace sardonyx::rows
