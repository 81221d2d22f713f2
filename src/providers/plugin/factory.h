#pragma once

#include <memory>
#include <string>
#include <vector>

#include "c_api/devices.h"
#include "providers/devices/factory.h"
#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

/// What a plugin makes with `CreateEpDevice`.
struct PluginDevice : OrtEpDevice {
  PluginDevice(const ProviderDevice& description, const OrtHardwareDevice& hardware_given)
      : OrtEpDevice(description), given(&hardware_given) {}

  /// The plugin's own pointer, by which it may recognise the hardware again.
  const OrtHardwareDevice* given;
  /// Whether it takes its inputs in memory that the CPU cannot reach.
  bool has_own_memory = false;
};

/// One of a library's factories, with the devices that it offered when the library was registered.
class PluginFactory final : public ProviderFactory {
 public:
  /// Throws if the factory is of no use to Sardonyx.
  explicit PluginFactory(std::shared_ptr<OrtEpFactory> factory);

  std::string_view name() const override { return name_; }
  Offer offer(std::span<const HardwareDevice> /*hardware*/) const override { return offer_; }
  std::unique_ptr<Provider> create(const ProviderChoice& choice, const Options& session,
                                   const Log& log) const override;

 private:
  void find_devices();

  std::shared_ptr<OrtEpFactory> factory_;
  std::string name_;
  Offer offer_;
  /// Those of the offer.
  std::vector<std::unique_ptr<PluginDevice>> devices_;
};

inline constexpr std::string_view kNeedsDeviceMemory =
    "takes tensors in device memory, with streams and data transfers, and Sardonyx passes only host memory";

/// Whether Sardonyx can pass tensors in this memory.
bool is_reachable(const OrtMemoryDevice* memory);

}  // namespace sardonyx::plugin
