#pragma once

#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// Makes each Concat or attention operator that continues a past input append in place, also inside If, where
/// its result is an output and all that read it or the past can read a growing cache. Nothing may rewrite the
/// graph afterwards. Returns, for each input, whether it now takes a growing cache as it is.
std::vector<bool> grow_caches_in_place(Graph& graph);

}  // namespace sardonyx
