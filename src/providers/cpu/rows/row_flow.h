#pragma once

// Which rows of its inputs a node needs for some rows of its output.

#include "graph/rows/row_sets.h"
#include "providers/cpu/rows/attention_form.h"
#include "providers/cpu/rows/early_values.h"

namespace sardonyx::rows {

/// A product with constant weights, or attention: what is worth skipping.
bool does_heavy_work(const Node& node);

/// A node that makes each row of its outputs from the same row of some inputs.
struct RowFlow {
  enum class Role {
    kRows,
    /// It is repeated for each sequence, or for each token.
    kRepeated,
    /// Attention reads the rows that its masks leave.
    kKeys,
  };
  struct Input {
    int index;
    RowAxes axes;
    Role role;
  };

  /// The others are read whole, and do not decide the number of rows.
  std::vector<Input> inputs;
  /// Whether it would compute the same from rows that are packed as `1 x rows`.
  bool can_be_packed = false;
  /// Whether a skipped row, which holds zeros, stays finite in it.
  bool tolerates_zeros = false;
  std::optional<AttentionForm> attention = {};
};

/// For outputs with their rows on these axes.
std::optional<RowFlow> trace_flow(const Node& node, RowAxes axes, const EarlyValues& early);

/// A node that reads only some rows of an input, and early values tell which.
struct RowPick {
  int input;
  RowAxes axes;
  row_sets::Pick kind;
  std::vector<Edge*> values;
  /// As `kind` says.
  std::array<int64_t, 2> numbers = {};
  /// Whether it multiplies the other rows by 0, which lets NaN through.
  bool multiplies = false;
};

std::optional<RowPick> find_pick(const Node& node, const EarlyValues& early);

}  // namespace sardonyx::rows
