#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "providers/vulkan/api.h"

namespace sardonyx::vulkan {

/// The most buffers that one shader binds.
inline constexpr uint32_t kMostBindings = 8;

/// A device that has this extension, as MoltenVK's do, must be opened with it.
inline constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

/// A physical device as a driver describes it.
struct Adapter {
  /// Valid while the instance that listed it lives.
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties = {};
  VkDeviceSize largest_allocation = 0;
  uint32_t queue_family = 0;
  /// Whether shaders may shuffle within a subgroup, and may ask that infinities and NaN be kept.
  bool shuffles = false;
  bool preserves_infinities = false;
  bool is_portability_subset = false;
  /// Windows' name for it.
  std::optional<uint64_t> luid = {};
  /// Such as "0000:03:00.0"; empty if unknown.
  std::string pci_bus_id = {};
  /// Empty if the provider can use it.
  std::string refused_because = {};

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  /// Mesa's drivers for cards without a PCI id, such as Apple's, report Mesa as their vendor too.
  bool is_lavapipe() const { return is_software() && properties.vendorID == VK_VENDOR_ID_MESA; }
};

class Instance {
 public:
  /// With `validates`, it runs under Khronos's validation layer, synchronisation checks included.
  explicit Instance(bool validates);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  /// Discrete GPUs, integrated ones, others, software, and last those refused. A position is a `device_id`.
  std::vector<Adapter> adapters() const;

  const InstanceFunctions& functions() const { return functions_; }

  /// Throws what the validation layer has reported since the last call. It is no provider failure, so that no
  /// fallback hides it.
  static void throw_validation_messages();

 private:
  Adapter describe(VkPhysicalDevice handle) const;

  VkInstance handle_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  InstanceFunctions functions_;
};

/// This machine's adapters, without their handles. It leaves no driver running, so the process may still
/// fork.
const std::vector<Adapter>& machine_adapters();

}  // namespace sardonyx::vulkan
