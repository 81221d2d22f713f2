#pragma once

#include <memory>

#include "providers/devices/factory.h"

namespace sardonyx {

inline constexpr std::string_view kVulkanProviderName = "VulkanExecutionProvider";

/// Nothing of Vulkan is loaded until the factory is asked for its devices.
std::shared_ptr<const ProviderFactory> make_vulkan_factory();

}  // namespace sardonyx
