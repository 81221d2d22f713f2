#pragma once

#include <vector>

#include "graph/graph.h"

namespace sardonyx {

/// Whether the node's kernel cannot take, or should not be given, the half-precision values that it reads.
bool needs_widening(const Node& node);

/// Whether the node only narrows a value that one of its readers has yet to take as it is. Folding it would
/// round too early.
bool awaits_widening(const Node& node);

/// Replaces a node that computes on float16 or bfloat16 by one on float, between casts. Between two such
/// nodes the value stays float, so a half-precision model runs on the tuned kernels and rounds only where it
/// casts to a narrow type, and before a step function. Returns the new outputs, or nothing if the node stays.
std::vector<Edge*> widen_halves(Graph& graph, Node& node);

}  // namespace sardonyx
