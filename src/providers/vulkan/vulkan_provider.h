#pragma once

#include <memory>

#include "providers/devices/factory.h"

namespace sardonyx {

/// Nothing of Vulkan is loaded until the factory is asked for its devices.
std::shared_ptr<const ProviderFactory> make_vulkan_factory();

}  // namespace sardonyx
