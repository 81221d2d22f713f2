#pragma once

#include <filesystem>
#include <vector>

#include "sardonyx/devices.h"

namespace sardonyx::os {

/// Only a CPU has a `vendor`, and only if it has no `vendor_id`.
struct Hardware {
  /// The CPU, and then the GPUs and NPUs that have a driver.
  std::vector<HardwareDevice> working;
  /// Also those whose driver is missing, or is not one of the system's own.
  std::vector<HardwareDevice> on_bus;
};

/// `root` is "/", or in tests a sample of the system's own files.
Hardware list_hardware(const std::filesystem::path& root);

#if defined(__aarch64__)
/// On Arm, only the system may ask the processor.
bool has_arm_dot_product();
#endif

}  // namespace sardonyx::os
