#pragma once

// Which nodes the provider takes, and which of those the host computes.

#include <vector>

#include "providers/vulkan/operators.h"

namespace sardonyx::vulkan {

/// Why a device that binds `largest_binding` bytes cannot take the node.
Objection objection_to(const Node& node, int64_t largest_binding);

/// The nodes of a region that are shape arithmetic, or that work out from a few numbers what the host reads.
std::vector<Node*> host_work_in(const Graph& body, int64_t largest_binding);

}  // namespace sardonyx::vulkan
