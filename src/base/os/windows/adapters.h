#pragma once

// What follows from Windows' answers about devices. hardware.cc asks for them; this needs no Windows, so it
// is tested everywhere.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/hardware.h"

namespace sardonyx::os::windows {

/// A display adapter or a compute accelerator as SetupAPI lists it, whether or not its driver works.
struct InstalledDevice {
  DeviceType type = DeviceType::kGpu;
  /// Such as "PCI\VEN_10DE&DEV_2684&SUBSYS_167C10DE&REV_A1" or "ACPI\VEN_QCOM&DEV_0D0A".
  std::string hardware_id = {};
  std::string name = {};
  std::string maker = {};
};

/// What DXGI and DXCore both say. The LUID names an adapter in every interface until the next restart.
struct Adapter {
  std::uint64_t luid = 0;
  std::uint32_t vendor_id = 0;
  std::uint32_t device_id = 0;
  std::string name = {};
  bool is_hardware = true;
};

struct DxgiAdapter {
  Adapter adapter;
  std::uint32_t number = 0;
  std::uint64_t video_memory = 0;
};

struct DxcoreAdapter {
  Adapter adapter;
  bool draws = true;
  std::optional<bool> is_integrated = {};
};

/// An interface that is absent leaves its part empty.
struct DeviceAnswers {
  std::string processor_vendor = {};
  std::string processor_name = {};
  std::vector<InstalledDevice> installed = {};
  std::vector<DxgiAdapter> dxgi = {};
  /// The LUIDs of DXGI's adapters.
  std::vector<std::uint64_t> fastest_first = {};
  /// An adapter may stand here several times.
  std::vector<DxcoreAdapter> dxcore = {};
};

/// The fields and the metadata's keys are ONNX Runtime's, which plugins rely on.
Hardware hardware_from(const DeviceAnswers& answers);

}  // namespace sardonyx::os::windows
