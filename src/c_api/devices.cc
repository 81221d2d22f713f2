#include "c_api/devices.h"

#include <forward_list>
#include <mutex>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/memory.h"
#include "c_api/session.h"
#include "providers/cpu/cpu_provider.h"
#include "providers/devices/factories.h"
#include "providers/devices/hardware.h"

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

/// Inputs and outputs are in the CPU's memory, whichever provider uses them.
template <const std::vector<ValueInfo>& (Session::*kList)() const>
void list_holders(const OrtSession& model, const OrtEpDevice** devices, size_t room) {
  const size_t count = (model.session.*kList)().size();
  const OrtEpDevice* cpu = interned(offer_of(*provider_factories().front()).devices.front());
  std::fill_n(with_room_for(count, devices, room, "devices"), count, cpu);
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
  table.set<slot::EpDevice_MemoryInfo>([](const OrtEpDevice& /*served*/, OrtDeviceMemoryType type) {
    return type == OrtDeviceMemoryType::kDefault ? &cpu_memory() : nullptr;
  });
  table.set<slot::SessionGetEpDeviceForInputs, list_holders<&Session::inputs>>();
  table.set<slot::SessionGetEpDeviceForOutputs, list_holders<&Session::outputs>>();
}

}  // namespace sardonyx::c_api
