#include "c_api/hosting/kernel_host.h"

#include "base/error.h"

namespace sardonyx::c_api {

OrtAllocator& KernelHost::allocator_for(const OrtMemoryInfo& memory) const {
  for (const auto& [own, allocator] : allocators) {
    if (is_same_place(own, memory)) return *allocator;
  }
  require(is_host_memory(memory), "'{}' is a device's memory, and not that of this kernel's provider.",
          memory.name);
  return default_allocator();
}

OrtAllocator& KernelHost::allocator_for(OrtMemType type) const {
  if (type == OrtMemType::kDefault && device) return allocator_for(*device);
  // What a device writes for the host goes to pinned memory.
  for (const auto& [own, allocator] : allocators) {
    if (type != OrtMemType::kCpuInput && own.device_memory_type == OrtDeviceMemoryType::kHostAccessible)
      return *allocator;
  }
  return default_allocator();
}

bool is_same_place(const OrtMemoryInfo& one, const OrtMemoryInfo& other) {
  return one.device_type == other.device_type && one.device_memory_type == other.device_memory_type &&
         one.vendor_id == other.vendor_id && one.device_id == other.device_id;
}

}  // namespace sardonyx::c_api
