#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "c_api/devices.h"
#include "c_api/memory.h"
#include "providers/devices/factory.h"
#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

/// What a plugin makes with `CreateEpDevice`.
struct PluginDevice : OrtEpDevice {
  PluginDevice(const ProviderDevice& description, const OrtHardwareDevice& hardware_given)
      : OrtEpDevice(description), given(&hardware_given) {}

  /// Where its tensors lie. Null if the CPU can reach them.
  const OrtMemoryInfo* own_memory() const;

  /// The plugin's own pointer, by which it may recognise the hardware again.
  const OrtHardwareDevice* given;
  /// All that it has allocators for: tensors, weights and pinned memory.
  std::vector<OrtMemoryInfo> memories;
};

/// One of a library's factories, with the devices that it offered when the library was registered.
class PluginFactory final : public ProviderFactory {
 public:
  /// Throws if the factory is of no use to Sardonyx.
  explicit PluginFactory(std::shared_ptr<OrtEpFactory> factory);
  /// Null unless a registered plugin serves the device.
  static std::shared_ptr<const PluginFactory> of(const OrtEpDevice& device);

  std::string_view name() const override { return name_; }
  Offer offer(std::span<const HardwareDevice> /*hardware*/) const override { return offer_; }
  std::unique_ptr<Provider> create(const ProviderChoice& choice, const Options& session,
                                   const Log& log) const override;
  std::shared_ptr<DeviceMemory> memory(const ProviderDevice& device) const override;

  const std::shared_ptr<OrtEpFactory>& abi() const { return factory_; }
  const PluginDevice& device_at(size_t index) const;
  /// Null if only the plugin's providers allocate.
  std::shared_ptr<DeviceMemory> shared_memory(const OrtMemoryInfo& info) const;
  /// Held for each call that the plugin has not declared safe beside others, since its sessions share a
  /// device.
  const std::shared_ptr<std::recursive_mutex>& calls() const { return calls_; }
  /// What the plugin thinks of a model that it has compiled, by the note that it left there.
  OrtCompiledModelCompatibility judge(std::span<const OrtHardwareDevice* const> hardware,
                                      const char* compatibility) const;

 private:
  void find_devices();

  std::shared_ptr<OrtEpFactory> factory_;
  std::string name_;
  Offer offer_;
  /// Those of the offer.
  std::vector<std::unique_ptr<PluginDevice>> devices_;
  std::shared_ptr<OrtDataTransferImpl> transfer_;
  std::shared_ptr<std::recursive_mutex> calls_ = std::make_shared<std::recursive_mutex>();
  mutable std::vector<std::shared_ptr<DeviceMemory>> memories_;
};

}  // namespace sardonyx::plugin
