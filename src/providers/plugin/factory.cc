#include "providers/plugin/factory.h"

#include <algorithm>
#include <cctype>

#include "c_api/key_values.h"
#include "c_api/value.h"
#include "providers/devices/hardware.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/plugin_provider.h"
#include "providers/plugin/slots.h"

enum class OrtHardwareDeviceType : int {};

namespace sardonyx::plugin {
namespace {

constexpr size_t kMostDevices = 64;

// A memory device is the part of a memory's description that says where it lies.
const OrtMemoryDevice* as_device(const OrtMemoryInfo& info) {
  return reinterpret_cast<const OrtMemoryDevice*>(&info);
}
const OrtMemoryInfo& as_info(const OrtMemoryDevice* device) {
  require(device != nullptr, "The memory device is null.");
  return *reinterpret_cast<const OrtMemoryInfo*>(device);
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

std::map<std::string, std::string> entries_of(const OrtKeyValuePairs* pairs) {
  return pairs != nullptr ? pairs->entries() : OrtKeyValuePairs::Entries();
}

OrtEpDevice* create_device(OrtEpFactory& factory, const OrtHardwareDevice& hardware,
                           const OrtKeyValuePairs* metadata, const OrtKeyValuePairs* options) {
  require(factory.version >= kFactoriesVersion && factory.name != nullptr, "The factory is not filled in.");
  ProviderDevice device{.provider = text_of(factory.name(&factory)),
                        .provider_vendor = factory.vendor != nullptr ? text_of(factory.vendor(&factory)) : "",
                        .hardware = hardware.device,
                        .metadata = entries_of(metadata),
                        .options = entries_of(options)};
  if (const auto version = since(23, factory, &OrtEpFactory::provider_version))
    device.metadata["version"] = text_of(version(&factory));
  return new PluginDevice(device, hardware);
}

}  // namespace

bool is_reachable(const OrtMemoryDevice* memory) {
  const OrtMemoryInfo& info = as_info(memory);
  return info.device_type == OrtMemoryInfoDeviceType::kCpu ||
         info.device_memory_type == OrtDeviceMemoryType::kHostAccessible;
}

PluginFactory::PluginFactory(std::shared_ptr<OrtEpFactory> factory) : factory_(std::move(factory)) {
  const OrtEpFactory& made = *factory_;
  if (made.version < kFactoriesVersion) {
    fail(ErrorCode::kProviderFailure, "the plugin's factory is of version {}, but there are none before {}",
         made.version, kFactoriesVersion);
  }
  if (made.name != nullptr) name_ = text_of(made.name(&made));
  if (name_.empty() || made.supported_devices == nullptr || made.create_provider == nullptr ||
      made.release_provider == nullptr) {
    fail(ErrorCode::kProviderFailure,
         "the plugin's factory lacks a name, GetSupportedDevices, CreateEp or ReleaseEp");
  }
  find_devices();
}

void PluginFactory::find_devices() {
  std::vector<const OrtHardwareDevice*> hardware;
  for (const HardwareDevice& device : machine_hardware()) hardware.push_back(c_api::interned(device));
  OrtEpDevice* made[kMostDevices] = {};
  size_t count = 0;
  call_plugin("GetSupportedDevices", [&] {
    return factory_->supported_devices(factory_.get(), hardware.data(), hardware.size(), made, kMostDevices,
                                       &count);
  });
  for (OrtEpDevice* each : std::span(made, std::min(count, kMostDevices))) {
    if (each == nullptr) continue;
    std::unique_ptr<PluginDevice> device(static_cast<PluginDevice*>(each));
    if (device->has_own_memory) {
      offer_.refused.push_back({device->device.hardware, format("the plugin {}", kNeedsDeviceMemory)});
    } else {
      offer_.devices.push_back(device->device);
      devices_.push_back(std::move(device));
    }
  }
}

std::unique_ptr<Provider> PluginFactory::create(const ProviderChoice& choice, const Options& session,
                                                const Log& log) const {
  if (devices_.empty()) fail(ErrorCode::kProviderFailure, "it finds no device that it serves");
  std::vector<const OrtHardwareDevice*> hardware;
  std::vector<const OrtKeyValuePairs*> metadata;
  std::map<std::string, std::string> provider_options = choice.options;
  const auto use = [&](size_t index) {
    require(index < devices_.size(), "it has no device {}", index);
    const PluginDevice& device = *devices_[index];
    hardware.push_back(device.given);
    metadata.push_back(&device.metadata);
    provider_options.insert(device.device.options.begin(), device.device.options.end());
  };
  for (const ProviderDevice& device : choice.devices) use(device.index);
  if (choice.devices.empty()) use(0);

  std::string prefix = format("ep.{}.", name_);
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char letter) { return std::tolower(letter); });
  // Only what a plugin can read back, since the caller's initializers may be borrowed.
  Options options{
      .intra_threads = session.intra_threads, .optimization = session.optimization, .config = session.config};
  for (const auto& [key, value] : provider_options) {
    // The caller's own entry wins over a device's default, but not over an option.
    const auto& defaults = devices_[choice.devices.empty() ? 0 : choice.devices[0].index]->device.options;
    const bool is_default = defaults.contains(key) && defaults.at(key) == value;
    if (!is_default || !options.config.contains(prefix + key)) options.config[prefix + key] = value;
  }
  return make_plugin_provider(name_,
                              std::make_unique<Instance>(*factory_, std::move(hardware), std::move(metadata),
                                                         std::move(options), log));
}

void set_device_slots(c_api::Table& table) {
  table.set<ep_slot::CreateEpDevice, create_device>();
  table.set<ep_slot::ReleaseEpDevice>([](OrtEpDevice* device) { delete static_cast<PluginDevice*>(device); });
  table.set<ep_slot::EpDevice_AddAllocatorInfo>([](OrtEpDevice& device, const OrtMemoryInfo& info) {
    // Tensors lie in the default memory; the other kinds are for weights and for staging.
    if (info.allocator_type == OrtAllocatorType::kDevice &&
        info.device_memory_type == OrtDeviceMemoryType::kDefault)
      static_cast<PluginDevice&>(device).has_own_memory = !is_reachable(as_device(info));
  });
  table.set<ep_slot::CreateHardwareDevice>([](OrtHardwareDeviceType type, uint32_t vendor_id,
                                              uint32_t device_id, std::string_view vendor,
                                              const OrtKeyValuePairs* metadata) {
    const auto kind = static_cast<DeviceType>(type);
    require(kind >= DeviceType::kCpu && kind <= DeviceType::kNpu, "There is no such type of device.");
    return new OrtHardwareDevice({kind, vendor_id, device_id, std::string(vendor), entries_of(metadata)});
  });
  table.set<ep_slot::ReleaseHardwareDevice, c_api::release<OrtHardwareDevice>>();
  table.set<ep_slot::GetEnvConfigEntries>([] { return new OrtKeyValuePairs; });

  using Memory = const OrtMemoryDevice*;
  table.set<ep_slot::MemoryInfo_GetMemoryDevice, as_device>();
  table.set<ep_slot::Value_GetMemoryDevice>([](const OrtValue& value) { return as_device(value.memory()); });
  table.set<ep_slot::MemoryDevice_GetDeviceType>([](Memory memory) { return as_info(memory).device_type; });
  table.set<ep_slot::MemoryDevice_GetMemoryType>(
      [](Memory memory) { return as_info(memory).device_memory_type; });
  table.set<ep_slot::MemoryDevice_GetVendorId>([](Memory memory) { return as_info(memory).vendor_id; });
  table.set<ep_slot::MemoryDevice_GetDeviceId>(
      [](Memory memory) { return static_cast<uint32_t>(as_info(memory).device_id); });
  table.set<ep_slot::MemoryDevice_AreEqual>([](Memory a, Memory b) {
    const auto place = [](const OrtMemoryInfo& info) {
      return std::tuple(info.device_type, info.device_memory_type, info.vendor_id, info.device_id);
    };
    return place(as_info(a)) == place(as_info(b));
  });
}

}  // namespace sardonyx::plugin
