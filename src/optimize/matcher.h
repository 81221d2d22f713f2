#pragma once

#include "optimize/rule.h"

namespace sardonyx {

/// Whether the pattern's root could match a node of this one's operator.
bool may_match(const Term& pattern, const Node& node);

/// Tries the rule on each way in which its pattern matches at `root`. A replacement's nodes are in the graph
/// but not yet in use; without one, the graph is as it was.
Replacement try_rule(const Rule& rule, Graph& graph, Node& root);

}  // namespace sardonyx
