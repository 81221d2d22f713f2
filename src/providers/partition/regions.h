#pragma once

#include <span>
#include <vector>

#include "graph/region.h"

namespace sardonyx {

/// Replaces each connected group of the nodes placed on `provider`, in `graph` and its subgraphs, by one
/// `sardonyx.Region` node placed on it too, and returns those. No two regions wait for each other.
///
/// The node's subgraph "body" holds the group's nodes, in order and with their edges' names and types, and
/// the constants that they read. The node's inputs are the other values that they read, and its outputs the
/// values that are read outside; the body's inputs and outputs match them by position. The optimiser leaves
/// the body and the outputs' types alone, and the provider's `compile` makes one kernel of it. That kernel
/// must copy what it needs of the body, whose constants may lie in the model's file.
std::vector<Node*> gather_regions(Graph& graph, const Provider& provider);

/// The same for these nodes of `graph` alone, connected or not. They make one region, unless a path leaves
/// them and comes back.
std::vector<Node*> gather_regions(Graph& graph, const Provider& provider, std::span<Node* const> nodes);

/// Puts a region's nodes and constants back in its place in `graph`, with their provider and types.
void dissolve_region(Graph& graph, Node& region);

}  // namespace sardonyx
