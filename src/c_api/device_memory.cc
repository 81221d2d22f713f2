#include "c_api/device_memory.h"

#include <algorithm>
#include <forward_list>
#include <map>

#include "base/process_wide.h"
#include "c_api/api.h"
#include "providers/devices/memories.h"
#include "tensor/device_memory.h"

namespace sardonyx::c_api {
namespace {

using InfoType = OrtMemoryInfoDeviceType;

/// Hands out raw bytes of a device's memory, which it does not keep open.
class DeviceAllocator final : public OrtAllocator {
 public:
  DeviceAllocator(MemorySpace space, const OrtMemoryInfo& memory)
      : OrtAllocator(default_allocator()), space_(space), memory_(memory) {
    allocate = reserve = take;
    free = give_back;
    info = [](const OrtAllocator* self) { return &static_cast<const DeviceAllocator*>(self)->memory_; };
  }

  MemorySpace space() const { return space_; }

 private:
  /// By allocator and address.
  using Taken = ProcessWide<std::map<std::pair<const OrtAllocator*, void*>, std::shared_ptr<void>>>;

  static void* take(OrtAllocator* self, size_t size) noexcept {
    if (size == 0) return nullptr;
    try {
      const std::shared_ptr<void> bytes =
          DeviceMemory::of(static_cast<DeviceAllocator*>(self)->space_)->allocate(size);
      Taken()->emplace(std::pair(self, bytes.get()), bytes);
      return bytes.get();
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  static void give_back(OrtAllocator* self, void* address) noexcept {
    const auto freed_outside_the_lock = Taken()->extract({self, address});
  }

  MemorySpace space_;
  const OrtMemoryInfo& memory_;
};

}  // namespace

MemoryKind kind_named_by(const OrtMemoryInfo& info) {
  return {info.name, info.device_type == InfoType::kGpu ? DeviceType::kGpu : DeviceType::kNpu, info.vendor_id,
          info.device_id};
}

MemorySpace space_of(const OrtMemoryInfo& info) {
  if (is_host_memory(info)) return {};
  if (!kHasDevices) require_host_memory(info);
  return kHasDevices ? require_memory(kind_named_by(info)) : MemorySpace();
}

const OrtMemoryInfo& memory_info_of(const MemoryKind& kind) {
  const OrtMemoryInfo info{.name = kind.name,
                           .device_type = kind.type == DeviceType::kGpu ? InfoType::kGpu : InfoType::kNpu,
                           .vendor_id = kind.vendor_id,
                           .device_id = kind.device_id};
  const ProcessWide<std::forward_list<OrtMemoryInfo>> infos;
  const auto known = std::ranges::find(*infos, info);
  return known != infos->end() ? *known : infos->emplace_front(info);
}

const OrtMemoryInfo& memory_info_of(MemorySpace space) {
  return is_device(space) ? memory_info_of(kind_of_memory(space)) : cpu_memory();
}

OrtAllocator& allocator_of(MemorySpace space) {
  if (!is_device(space)) return default_allocator();
  const OrtMemoryInfo& memory = memory_info_of(space);
  const ProcessWide<std::forward_list<DeviceAllocator>> allocators;
  const auto known = std::ranges::find(*allocators, space, &DeviceAllocator::space);
  return known != allocators->end() ? *known : allocators->emplace_front(space, memory);
}

OrtAllocator* find_device_allocator(const OrtMemoryInfo& info) {
  if (!kHasDevices || is_host_memory(info)) return nullptr;
  const std::optional<MemorySpace> space = find_memory(kind_named_by(info));
  return space ? &allocator_of(*space) : nullptr;
}

}  // namespace sardonyx::c_api
