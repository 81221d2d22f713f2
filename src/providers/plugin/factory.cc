#include "providers/plugin/factory.h"

#include <algorithm>
#include <cctype>

#include "c_api/device_memory.h"
#include "c_api/key_values.h"
#include "providers/devices/factories.h"
#include "providers/devices/hardware.h"
#include "providers/plugin/calls.h"
#include "providers/plugin/memory.h"
#include "providers/plugin/plugin_provider.h"
#include "providers/plugin/slots.h"

enum class OrtHardwareDeviceType : int {};

namespace sardonyx::plugin {
namespace {

constexpr size_t kMostDevices = 64;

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

const OrtMemoryInfo* PluginDevice::own_memory() const {
  for (const OrtMemoryInfo& memory : memories) {
    if (memory.allocator_type != OrtAllocatorType::kReadOnly && !c_api::is_host_memory(memory))
      return &memory;
  }
  return nullptr;
}

std::shared_ptr<const PluginFactory> PluginFactory::of(const OrtEpDevice& device) {
  return std::dynamic_pointer_cast<const PluginFactory>(find_provider_factory(device.device.provider));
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
    PluginDevice& device = *devices_.emplace_back(static_cast<PluginDevice*>(each));
    if (const OrtMemoryInfo* memory = device.own_memory())
      device.device.memory = c_api::kind_named_by(*memory);
    offer_.devices.push_back(device.device);
  }
  // Now, as in ONNX Runtime: a plugin may take the first transfer for the one that belongs to no session.
  if (std::ranges::any_of(devices_, &PluginDevice::own_memory)) transfer_ = create_transfer(factory_);
}

const PluginDevice& PluginFactory::device_at(size_t index) const {
  require(index < devices_.size(), "it has no device {}", index);
  return *devices_[index];
}

std::shared_ptr<DeviceMemory> PluginFactory::memory(const ProviderDevice& device) const {
  const OrtMemoryInfo* info = device_at(device.index).own_memory();
  return info != nullptr ? shared_memory(*info) : nullptr;
}

std::shared_ptr<DeviceMemory> PluginFactory::shared_memory(const OrtMemoryInfo& info) const {
  const std::scoped_lock lock(*calls_);
  for (const auto& memory : memories_) {
    if (memory->kind() == c_api::kind_named_by(info)) return memory;
  }
  std::shared_ptr<OrtAllocator> allocator = create_allocator(factory_, nullptr, info);
  if (!allocator) return nullptr;
  return memories_.emplace_back(make_memory(name_, info, std::move(allocator), transfer_, calls_));
}

OrtCompiledModelCompatibility PluginFactory::judge(std::span<const OrtHardwareDevice* const> hardware,
                                                   const char* compatibility) const {
  auto verdict = OrtCompiledModelCompatibility::kNotApplicable;
  if (const auto validate = since(23, *factory_, &OrtEpFactory::validate)) {
    call_plugin("ValidateCompiledModelCompatibilityInfo", [&] {
      return validate(factory_.get(), hardware.data(), hardware.size(), compatibility, &verdict);
    });
  }
  return verdict;
}

std::unique_ptr<Provider> PluginFactory::create(const ProviderChoice& choice, const Options& session,
                                                const Log& log) const {
  if (devices_.empty()) fail(ErrorCode::kProviderFailure, "it finds no device that it serves");
  std::vector<const PluginDevice*> devices =
      transformed(choice.devices, [&](const ProviderDevice& device) { return &device_at(device.index); });
  if (devices.empty()) devices.push_back(&device_at(0));
  std::map<std::string, std::string> provider_options = choice.options;
  for (const PluginDevice* device : devices)
    provider_options.insert(device->device.options.begin(), device->device.options.end());

  std::string prefix = format("ep.{}.", name_);
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char letter) { return std::tolower(letter); });
  // Only what a plugin can read back, since the caller's initializers may be borrowed.
  Options options{
      .intra_threads = session.intra_threads, .optimization = session.optimization, .config = session.config};
  for (const auto& [key, value] : provider_options) {
    // The caller's own entry wins over a device's default, but not over an option.
    const auto& defaults = devices.front()->device.options;
    const bool is_default = defaults.contains(key) && defaults.at(key) == value;
    if (!is_default || !options.config.contains(prefix + key)) options.config[prefix + key] = value;
  }
  return make_plugin_provider(std::make_unique<Instance>(*this, devices, std::move(options), log));
}

void set_device_slots(c_api::Table& table) {
  table.set<ep_slot::CreateEpDevice, create_device>();
  table.set<ep_slot::ReleaseEpDevice>([](OrtEpDevice* device) { delete static_cast<PluginDevice*>(device); });
  table.set<ep_slot::EpDevice_AddAllocatorInfo>([](OrtEpDevice& device, const OrtMemoryInfo& info) {
    static_cast<PluginDevice&>(device).memories.push_back(info);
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
}

}  // namespace sardonyx::plugin
