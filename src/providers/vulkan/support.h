#pragma once

// Which nodes a region may hold, and which of those the host computes.

#include <vector>

#include "providers/vulkan/operators.h"

namespace sardonyx::vulkan {

/// Why a region on a device that binds `largest_binding` bytes cannot hold the node.
Objection objection_to(const Node& node, int64_t largest_binding);

/// A region's shape arithmetic is done by the host, once for each plan.
struct HostWork {
  HostWork(const Graph& body, int64_t largest_binding);

  /// By a node's position in the body.
  std::vector<bool> computes;
  /// By edge id: whether the host, or the device, reads the elements.
  std::vector<bool> host_reads;
  std::vector<bool> device_reads;
};

}  // namespace sardonyx::vulkan
