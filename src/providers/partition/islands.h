#pragma once

#include <vector>

#include "base/function_ref.h"
#include "providers/partition/groups.h"

namespace sardonyx {

/// The elements of such a value, with a typical size for whatever is not known at load.
double estimated_elements(const Type& type);

/// The groups of `provider` that border on a node which `fell_back`, and whose arithmetic is not worth the
/// copies of their inputs and outputs.
std::vector<Group> costly_islands(const Graph& graph, const Provider& provider,
                                  FunctionRef<bool(const Node*)> fell_back);

}  // namespace sardonyx
