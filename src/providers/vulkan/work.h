#pragma once

// How long a dispatch keeps a device, which a watchdog must not take for a hung one.

#include "providers/vulkan/plan.h"

namespace sardonyx::vulkan {

class Device;

/// The most `Dispatch::loop_rounds` that the device is given. A workgroup cannot be cut into submissions.
int64_t most_loop_rounds(const Device& device);

/// `Dispatch::work`, estimated if it is not stated, and no less than its longest thread takes. Throws a
/// provider failure if that thread takes too long.
double work_of(const Dispatch& dispatch, const Device& device);

}  // namespace sardonyx::vulkan
