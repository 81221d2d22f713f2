#pragma once

#include <memory>

#include "graph/graph.h"
#include "graph/kernel.h"
#include "providers/vulkan/device.h"
#include "providers/vulkan/features.h"

namespace sardonyx::vulkan {

/// The kernel of a node that has shaders. It plans its dispatches whenever its shapes or the inputs that the
/// host reads have changed, and otherwise hands the caller's queue the commands of the last run.
std::unique_ptr<Kernel> compile_node(Node& node, Device& device, const Features& features);

}  // namespace sardonyx::vulkan
