#pragma once

// Follows the demand for rows back from the nodes that pick some, and groups the nodes that need not compute
// the others.

#include "providers/cpu/rows/row_flow.h"

namespace sardonyx::rows {

/// A bit for each output of the graph. The last stands for all further ones too.
using Outputs = uint64_t;
inline Outputs bit_of_output(size_t output) { return Outputs{1} << std::min<size_t>(output, 63); }

/// The sets of rows that sardonyx.NeededRows gives, in its order.
enum RowSet { kPicked, kAttended };

/// Connected nodes, from the first products on, of which a run may need only some rows.
struct Section {
  struct Member {
    Node* node;
    RowAxes axes;
    RowSet needs;
    RowFlow flow;
    /// For each of the flow's inputs, whether its rows come from another member.
    std::vector<bool> is_inner;
  };

  /// In running order.
  std::vector<Member> members;
  std::vector<RowPick> picks;
  /// By `RowSet`: the outputs for which its members must compute every row after all.
  std::array<Outputs, 2> whole_for = {};
  /// With `Reading::kOutputsInPart`, the outputs that its members make.
  std::vector<Edge*> outputs;
};

enum class Reading {
  kAsWritten,
  /// As if something picked rows of each output that has sequences, tokens and features.
  kOutputsInPart,
};

std::vector<Section> find_sections(const Graph& graph, const EarlyValues& early, Reading reading);

}  // namespace sardonyx::rows
