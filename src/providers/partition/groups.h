#pragma once

// Which nodes can run as one piece.

#include <span>
#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// Nodes of one graph, in running order. No path leaves them and comes back, through other groups either.
using Group = std::vector<Node*>;

/// The connected groups of the nodes of `graph` that are placed on `provider` and are not regions yet.
std::vector<Group> connected_groups(const Graph& graph, const Provider& provider);

/// The fewest groups that hold `nodes`.
std::vector<Group> fewest_groups(const Graph& graph, std::span<Node* const> nodes);

/// The values that cross a group's border, each once. Constants are none.
struct Border {
  std::vector<Edge*> inputs;
  std::vector<Edge*> outputs;
};
Border border_of(const Group& group);

}  // namespace sardonyx
