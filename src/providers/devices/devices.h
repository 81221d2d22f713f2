#pragma once

// Listing devices, and choosing among them.

#include <span>
#include <string>
#include <vector>

#include "providers/devices/factories.h"

namespace sardonyx {

/// The part of `hardware` that none of `factories` serves, and the hardware that only they know of and
/// refuse.
std::vector<UnservedDevice> unserved_among(std::span<const HardwareDevice> hardware,
                                           std::span<const SharedFactory> factories);

/// NPUs, discrete GPUs, other GPUs, then the rest, with the CPU provider's device last.
std::vector<ProviderDevice> in_order_of_preference(std::vector<ProviderDevice> devices);

struct PolicyChoice {
  /// Absent for the CPU.
  std::optional<ProviderDevice> device;
  std::string because;
  /// The policy names a type of device, and there is none.
  bool is_fallback = false;
};

/// Loads only the drivers that may serve the type of device that the policy wants.
PolicyChoice choose_by_policy(DevicePolicy policy);

/// Such as "VulkanExecutionProvider on GPU 'Radeon RX 580'".
std::string to_text(const ProviderDevice& device);

}  // namespace sardonyx
