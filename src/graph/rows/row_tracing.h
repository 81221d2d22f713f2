#pragma once

// Proves that a graph computes each row of a batch from that row alone, by following the batch axis.

#include <string>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// What becomes of the rows in one output.
struct RowFate {
  /// The first node past which a row may depend on the other rows, on their number or on its place among
  /// them. Empty if that is ruled out. What cannot be proved harmless is listed too.
  std::string mixed_by;
  /// Unless they are mixed, whether the first axis has one position for each row.
  bool on_first_axis = false;
};

/// The size of the batch, for a graph that leaves it open.
Dim new_row_count(SymbolTable& symbols);

/// For each output of an inferred graph. The first axis of each of `batched`, which are among its inputs, has
/// the size `row_count`: a number, or from `new_row_count`. The other inputs are the same for all rows.
std::vector<RowFate> trace_rows(const Graph& graph, const std::vector<const Edge*>& batched, Dim row_count);

}  // namespace sardonyx
