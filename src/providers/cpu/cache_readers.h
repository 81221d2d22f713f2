#pragma once

// Which of the CPU's nodes can take a decoder's cache as it lies: in 16 bits, or with room to grow.

#include "graph/graph.h"

namespace sardonyx {

bool runs_on_cpu(const Node& node);

bool reads_shape(const Use& use);

/// Whether an attention operator reads this input as its past, or as keys or values that it only attends to.
bool reads_as_cache(const Use& use);

/// If the use is such an operator's past, the present that it makes of it; otherwise, or without one, null.
Edge* present_of(const Use& use);

}  // namespace sardonyx
