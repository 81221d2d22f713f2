#pragma once

#include "graph/graph.h"

namespace sardonyx {

/// A region holds, in its subgraph "body", nodes that a provider runs as one: see
/// providers/partition/regions.h. Nothing else may rewrite that body, and the types of the region's outputs
/// stay as they were when it was made.
inline bool is_region(const Node& node) { return !node.subgraphs.empty() && node.is("sardonyx.Region"); }

}  // namespace sardonyx
