#pragma once

#include "graph/graph.h"

namespace sardonyx {

/// Takes back the widening of float16 and bfloat16 caches, here and in subgraphs: new positions are rounded
/// as they are appended, and attention reads the cache as it is.
void keep_caches_half(Graph& graph);

}  // namespace sardonyx
