#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/hardware.h"
#include "sardonyx/devices.h"

namespace sardonyx {

/// The CPU, and then the GPUs and NPUs, each once and with its vendor.
std::vector<HardwareDevice> devices_among(const os::Hardware& found);

/// This machine's, read once and never destroyed.
const std::vector<HardwareDevice>& machine_hardware();

/// Such as "AMD" for a PCI vendor id; empty if unknown.
std::string vendor_name(std::uint32_t vendor_id);

/// Whether two descriptions, perhaps from different sources, are of one piece of hardware.
bool is_same_hardware(const HardwareDevice& a, const HardwareDevice& b);

bool is_discrete(const HardwareDevice& device);

std::string to_text(DeviceType type);
/// Such as "GPU 'Radeon RX 580'".
std::string to_text(const HardwareDevice& device);

}  // namespace sardonyx
