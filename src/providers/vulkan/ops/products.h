#pragma once

#include "providers/vulkan/step.h"

namespace sardonyx::vulkan {

/// The product of a matrix and another's transpose.
DeviceTensor times_transposed(const Step& step, const DeviceTensor& a, const DeviceTensor& b);

}  // namespace sardonyx::vulkan
