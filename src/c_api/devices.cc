#include "c_api/devices.h"

#include <forward_list>
#include <mutex>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/session.h"
#include "providers/cpu/cpu_provider.h"
#include "providers/devices/factories.h"
#include "providers/devices/hardware.h"
#include "providers/devices/memories.h"

enum class OrtHardwareDeviceType : int {};

struct OrtEnv;

OrtEpDevice::OrtEpDevice(sardonyx::ProviderDevice described)
    : device(std::move(described)),
      hardware(sardonyx::c_api::interned(device.hardware)),
      metadata(device.metadata),
      options(device.options) {}

namespace sardonyx::c_api {
namespace {

/// The one `Kept` whose `key_of` equals `key`.
template <class Kept, class Key, class KeyOf>
const Kept* intern(const Key& key, KeyOf key_of) {
  static constinit std::mutex mutex;
  static auto* const kept = new std::forward_list<Kept>;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(*kept, key, key_of);
  return found != kept->end() ? &*found : &kept->emplace_front(key);
}

void list_devices(const OrtEnv& /*environment*/, const OrtEpDevice* const*& first, size_t& count) {
  std::vector<const OrtEpDevice*> devices;
  for (const ProviderDevice& device : provider_devices()) devices.push_back(interned(device));
  first = intern<decltype(devices)>(devices, std::identity())->data();
  count = devices.size();
}

void list_hardware(const OrtEnv& /*environment*/, const OrtHardwareDevice** devices, size_t room) {
  with_room_for(machine_hardware().size(), devices, room, "devices");
  for (const HardwareDevice& device : machine_hardware()) *devices++ = interned(device);
}

/// Bindings take this for a list of ONNX Runtime's own providers, and Java's fails on any other name. So, as
/// with its plugins, the others are found through GetEpDevices.
void list_providers(char**& names, int& count) {
  const std::vector<std::string> available{std::string(kCpuProviderName)};
  names = allocated_copies(available, default_allocator());
  count = static_cast<int>(available.size());
}

void release_providers(char** names, int count) {
  const Deallocator free{&default_allocator()};
  for (int i = 0; names != nullptr && i < count; ++i) free(names[i]);
  free(static_cast<void*>(names));
}

/// The device whose memory that is.
const OrtEpDevice* holder_of(MemorySpace space) {
  if (is_device(space)) {
    const MemoryKind kind = kind_of_memory(space);
    for (const ProviderDevice& device : provider_devices()) {
      if (device.memory == kind) return interned(device);
    }
  }
  return interned(offer_of(*provider_factories().front()).devices.front());
}

template <const std::vector<ValueInfo>& (Session::*kList)() const,
          std::vector<MemorySpace> (Session::*kSpaces)() const>
void list_holders(const OrtSession& model, const OrtEpDevice** devices, size_t room) {
  const size_t count = (model.session.*kList)().size();
  with_room_for(count, devices, room, "devices");
  const std::vector<MemorySpace> spaces = (model.session.*kSpaces)();
  for (size_t i = 0; i < count; ++i)
    devices[i] = i > 0 && spaces[i] == spaces[i - 1] ? devices[i - 1] : holder_of(spaces[i]);
}

const OrtMemoryInfo* memory_on(const OrtEpDevice& served, OrtDeviceMemoryType type) {
  if (type != OrtDeviceMemoryType::kDefault) return nullptr;
  return kHasDevices && served.device.memory ? &memory_info_of(*served.device.memory) : &cpu_memory();
}

/// Each memory has its allocator from the start, and keeps it.
void share_allocator(OrtEnv& /*environment*/, const OrtEpDevice& served, OrtDeviceMemoryType type,
                     OrtAllocatorType /*allocator*/, const OrtKeyValuePairs* /*options*/,
                     OrtAllocator** shared) {
  const OrtMemoryInfo* memory = memory_on(served, type);
  OrtAllocator& allocator = allocator_of(memory != nullptr ? space_of(*memory) : MemorySpace());
  if (shared != nullptr) *shared = &allocator;
}

void set_hardware_slots(Table& table) {
  using Hardware = OrtHardwareDevice;
  table.set<slot::GetNumHardwareDevices>(
      [](const OrtEnv& /*environment*/) { return machine_hardware().size(); });
  table.set<slot::GetHardwareDevices, list_hardware>();
  table.set<slot::HardwareDevice_Type>(
      [](const Hardware& hardware) { return static_cast<OrtHardwareDeviceType>(hardware.device.type); });
  table.set<slot::HardwareDevice_VendorId>(
      [](const Hardware& hardware) { return hardware.device.vendor_id; });
  table.set<slot::HardwareDevice_Vendor>(
      [](const Hardware& hardware) { return hardware.device.vendor.c_str(); });
  table.set<slot::HardwareDevice_DeviceId>(
      [](const Hardware& hardware) { return hardware.device.device_id; });
  table.set<slot::HardwareDevice_Metadata>([](const Hardware& hardware) { return &hardware.metadata; });
}

}  // namespace

const OrtHardwareDevice* interned(const HardwareDevice& device) {
  return intern<OrtHardwareDevice>(device, &OrtHardwareDevice::device);
}

const OrtEpDevice* interned(const ProviderDevice& device) {
  return intern<OrtEpDevice>(device, &OrtEpDevice::device);
}

void set_device_slots(Table& table) {
  set_hardware_slots(table);

  table.set<slot::GetAvailableProviders, list_providers>();
  table.set<slot::ReleaseAvailableProviders, release_providers>();
  table.set<slot::GetEpDevices, list_devices>();
  table.set<slot::EpDevice_EpName>([](const OrtEpDevice& served) { return served.device.provider.c_str(); });
  table.set<slot::EpDevice_EpVendor>(
      [](const OrtEpDevice& served) { return served.device.provider_vendor.c_str(); });
  table.set<slot::EpDevice_EpMetadata>([](const OrtEpDevice& served) { return &served.metadata; });
  table.set<slot::EpDevice_EpOptions>([](const OrtEpDevice& served) { return &served.options; });
  table.set<slot::EpDevice_Device>([](const OrtEpDevice& served) { return served.hardware; });
  table.set<slot::EpDevice_MemoryInfo, memory_on>();
  table.set<slot::CreateSharedAllocator, share_allocator>();
  table.set<slot::ReleaseSharedAllocator>(
      [](OrtEnv& /*environment*/, const OrtEpDevice& /*served*/, OrtDeviceMemoryType /*type*/) {});
  table.set<slot::SessionGetEpDeviceForInputs, list_holders<&Session::inputs, &Session::input_spaces>>();
  table.set<slot::SessionGetEpDeviceForOutputs, list_holders<&Session::outputs, &Session::output_spaces>>();
}

}  // namespace sardonyx::c_api
