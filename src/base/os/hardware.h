#pragma once

#include <vector>

#include "sardonyx/devices.h"

namespace sardonyx::os {

/// A `vendor` is the system's word, if it has one, such as "GenuineIntel" for a CPU without a `vendor_id`.
struct Hardware {
  /// The CPU, and then the GPUs and NPUs that have a driver.
  std::vector<HardwareDevice> working;
  /// Also those whose driver is missing, or is not one of the system's own.
  std::vector<HardwareDevice> on_bus;
};

Hardware list_hardware();

struct ArmFeatures {
  bool dot_product = false;
  bool i8mm = false;
};

/// On Arm, only the system may ask the processor. The answer means nothing on any other.
ArmFeatures arm_features();

}  // namespace sardonyx::os
