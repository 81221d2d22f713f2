#pragma once

#include "providers/provider.h"

namespace sardonyx {

/// The lowering for a provider that has only float kernels: each of its nodes that computes on float16 or
/// bfloat16 becomes one on float, with casts where optimize/halves.h asks for them. A large weight stays a
/// half, behind a Cast. With `reads_half_matrices`, a Linear keeps such weights as they are. Says whether
/// there was any such node.
bool widen_halves(Graph& graph, const Provider& provider, Optimizer& optimizer,
                  bool reads_half_matrices = false);

}  // namespace sardonyx
