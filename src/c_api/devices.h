#pragma once

#include "c_api/key_values.h"
#include "sardonyx/devices.h"

struct OrtHardwareDevice {
  explicit OrtHardwareDevice(sardonyx::HardwareDevice described)
      : device(std::move(described)), metadata(device.metadata) {}

  sardonyx::HardwareDevice device;
  OrtKeyValuePairs metadata;
};

struct OrtEpDevice {
  explicit OrtEpDevice(sardonyx::ProviderDevice described);

  sardonyx::ProviderDevice device;
  const OrtHardwareDevice* hardware;
  OrtKeyValuePairs metadata;
  OrtKeyValuePairs options;
};

namespace sardonyx::c_api {

/// Equal devices have one address, which is valid for the rest of the process: C has no way to release them.
const OrtHardwareDevice* interned(const HardwareDevice& device);
const OrtEpDevice* interned(const ProviderDevice& device);

}  // namespace sardonyx::c_api
