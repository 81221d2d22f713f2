#include "providers/devices/memories.h"

#include "providers/devices/hardware.h"
#include "tensor/device_memory.h"

namespace sardonyx {
namespace {

bool has_place(const MemoryKind& kind, const MemoryKind& wanted) {
  return kind.type == wanted.type && kind.device_id == wanted.device_id;
}

bool is_same(const MemoryKind& kind, const MemoryKind& wanted) {
  return has_place(kind, wanted) && kind.vendor_id == wanted.vendor_id;
}

std::string text_of(const MemoryKind& kind) {
  return format("{}{} {} of the vendor {:#x}", kind.name.empty() ? "" : format("'{}' on ", kind.name),
                kind.type, kind.device_id, kind.vendor_id);
}

}  // namespace

std::optional<MemorySpace> find_memory(const MemoryKind& wanted) {
  if (!kHasDevices) return std::nullopt;
  // This spares asking the drivers, and finds a memory that only its sessions can open.
  for (const std::shared_ptr<DeviceMemory>& memory : DeviceMemory::living()) {
    if (is_same(memory->kind(), wanted)) return memory->space();
  }
  const std::vector<ProviderDevice> devices = provider_devices();
  for (const ProviderDevice& device : devices) {
    if (device.memory && is_same(*device.memory, wanted)) return memory_of(device);
  }
  for (const ProviderDevice& device : devices) {
    const bool is_its_vendor = wanted.vendor_id == 0 || wanted.vendor_id == device.hardware.vendor_id;
    if (wanted.name.empty() && is_its_vendor && device.memory && has_place(*device.memory, wanted))
      return find_memory(*device.memory);
  }
  return std::nullopt;
}

MemorySpace require_memory(const MemoryKind& wanted) {
  if (const std::optional<MemorySpace> space = find_memory(wanted)) return *space;
  std::string others;
  for (const ProviderDevice& device : kHasDevices ? provider_devices() : std::vector<ProviderDevice>()) {
    if (device.memory) others += format(", and {}", text_of(*device.memory));
  }
  fail(
      "No provider has the memory {}. Register the device's plugin library, or use one that there is: the "
      "CPU's{}.",
      text_of(wanted), others);
}

MemoryKind kind_of_memory(MemorySpace space) {
  return is_device(space) ? DeviceMemory::of(space)->kind() : MemoryKind{"Cpu", DeviceType::kCpu};
}

}  // namespace sardonyx
