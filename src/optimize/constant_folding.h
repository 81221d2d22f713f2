#pragma once

#include <vector>

#include "base/source_bytes.h"
#include "graph/graph.h"

namespace sardonyx {

struct FoldingLimits {
  /// Whether to fold the large results of `kInflates` operators.
  bool inflate;
  /// By how much folding has grown the model so far.
  int64_t& inflated_bytes;
};

/// The node's outputs as constants; or nothing, if they are not constant, too large, or an error to compute.
std::vector<Edge*> fold_constants(Graph& graph, Node& node, FoldingLimits limits, const SourceBytes& source);

}  // namespace sardonyx
