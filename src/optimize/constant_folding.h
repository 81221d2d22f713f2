#pragma once

#include <vector>

#include "base/source_bytes.h"
#include "graph/graph.h"

namespace sardonyx {

/// What folding may still spend on one model. The allowances grow with the model's own constants, so that
/// they bind only where a small file asks for a great deal. Whatever is not folded is computed on each run.
struct FoldingBudget {
  static constexpr double kWorkPerByte = 200;

  explicit FoldingBudget(const Graph& graph);

  /// By which results may exceed their inputs.
  double growth_bytes = 1 << 30;
  double result_bytes = 1 << 30;
  /// As `evaluate` counts it.
  double work = 4e9;
};

struct Folded {
  /// The node's outputs; or nothing, if they are not constant, too costly, or an error to compute.
  std::vector<Edge*> constants = {};
  bool is_over_budget = false;
};

/// `inflate` says whether to fold the large results of `kInflates` operators.
Folded fold_constants(Graph& graph, Node& node, bool inflate, FoldingBudget& budget,
                      const SourceBytes& source);

}  // namespace sardonyx
