#pragma once

// Rewrites across the boundary between a node and its subgraphs.

#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// Tells the subgraph what is known of the outer values that it uses; constants are handed in whole.
void pass_captures_in(const Node& node, Graph& subgraph);

/// Drops the outer values that none of the node's subgraphs uses any more.
void release_unused_captures(Graph& graph, Node& node);

/// If the node is an If with a constant condition, moves that branch before it and returns the branch's
/// outputs.
std::vector<Edge*> inline_constant_branch(Graph& graph, Node& node);

}  // namespace sardonyx
