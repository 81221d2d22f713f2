#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sardonyx/export.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// The numbers are those of ONNX Runtime's `OrtHardwareDeviceType`.
enum class DeviceType { kCpu, kGpu, kNpu };

struct HardwareDevice {
  DeviceType type = DeviceType::kCpu;
  /// The PCI ids, or 0.
  std::uint32_t vendor_id = 0;
  std::uint32_t device_id = 0;
  std::string vendor = {};
  /// Where known: "Description", "Discrete" ("1" or "0"), "pci_bus_id", "card_idx" and "driver".
  std::map<std::string, std::string> metadata = {};

  bool operator==(const HardwareDevice&) const = default;
};

/// Names a device's memory as ONNX Runtime's `OrtMemoryInfo` does. The three numbers tell memories apart.
struct MemoryKind {
  /// Such as "Vulkan" or "Cuda".
  std::string name;
  DeviceType type = DeviceType::kGpu;
  std::uint32_t vendor_id = 0;
  int device_id = 0;

  bool operator==(const MemoryKind&) const = default;
};

/// The elements of the tensors that have gone from the host to devices, and back.
struct CopiedBytes {
  std::int64_t to_devices = 0;
  std::int64_t to_host = 0;
};

/// A device as one execution provider serves it.
struct ProviderDevice {
  std::string provider;
  std::string provider_vendor = {};
  HardwareDevice hardware = {};
  /// Its position among the provider's devices.
  std::size_t index = 0;
  /// It imitates an accelerator on the CPU, so no policy takes it.
  bool is_software = false;
  std::map<std::string, std::string> metadata = {};
  /// The provider's default options on this device.
  std::map<std::string, std::string> options = {};
  /// Absent if the provider computes in the host's memory.
  std::optional<MemoryKind> memory = {};

  bool operator==(const ProviderDevice&) const = default;
};

/// Hardware that no provider serves.
struct UnservedDevice {
  HardwareDevice hardware;
  std::string reason;
};

/// What the providers offer on this machine, the CPU provider's device first. This loads their drivers.
SARDONYX_API std::vector<ProviderDevice> provider_devices();
SARDONYX_API std::vector<UnservedDevice> unserved_devices();

/// Where the provider keeps its tensors on that device, which this opens; the host's space if it has no
/// memory.
SARDONYX_API MemorySpace memory_of(const ProviderDevice& device);

/// A preference: whatever the chosen device cannot run goes to the CPU, and is logged.
/// The numbers are those of ONNX Runtime's `OrtExecutionProviderDevicePolicy`.
enum class DevicePolicy {
  kDefault,          ///< The CPU.
  kPreferCpu,        ///< The CPU.
  kPreferNpu,        ///< The first NPU.
  kPreferGpu,        ///< The first GPU, discrete ones first.
  kMaxPerformance,   ///< As `kPreferGpu`.
  kMaxEfficiency,    ///< As `kPreferNpu`.
  kMinOverallPower,  ///< As `kPreferNpu`.
};

inline constexpr std::size_t kMostSelectedDevices = 8;

/// A policy of the caller's own. It returns positions in `devices`, in order of preference: at least one and
/// at most `kMostSelectedDevices`. The devices come as NPUs, discrete GPUs, other GPUs, then the rest.
using DeviceSelector = std::function<std::vector<std::size_t>(
    std::span<const ProviderDevice> devices, const std::map<std::string, std::string>& model_metadata)>;

}  // namespace sardonyx
