#pragma once

#include <vector>

#include "graph/args.h"
#include "providers/vulkan/plan.h"
#include "providers/vulkan/region.h"

namespace sardonyx::vulkan {

/// The same type and shape, without elements.
Tensor layout_of(const Tensor& tensor);

/// Runs the shape rules and the shape arithmetic on the inputs in `args`, and lists the device's work.
/// `outputs` gets the layout of each output, with its elements if the host has computed them.
Plan make_plan(const Region& region, const Args& args, std::vector<Tensor>& outputs);

}  // namespace sardonyx::vulkan
