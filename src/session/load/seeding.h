#pragma once

#include <cstdint>
#include <optional>

#include "graph/graph.h"

namespace sardonyx {

/// What `set_seed` was last given.
std::optional<int64_t> process_seed();

/// Gives each random operator without a seed one of its own, which follows from `seed` and its position.
void seed_random_operators(Graph& graph, int64_t seed);

/// Whether a random node has a seed, its own or the process's.
bool draws_from_seed(const Graph& graph);

}  // namespace sardonyx
