#pragma once

#include <span>

#include "runtime/program.h"

namespace sardonyx {

/// Gives each intermediate value a slot, shared among values whose lifetimes are disjoint. Sizes only guide
/// the choice, so the plan holds for any shapes. `edges` has the edge of each cell.
void plan_memory(Program& program, std::span<const Edge* const> edges);

}  // namespace sardonyx
