#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/machine_limits.h"
#include "providers/provider.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// What a provider can do on this machine.
struct Offer {
  /// The registry fills in `provider` and `index`. With none, the provider is not available.
  std::vector<ProviderDevice> devices = {};
  /// Hardware that it has looked at and cannot serve.
  std::vector<UnservedDevice> refused = {};
  /// Why it has no devices at all, such as "libvulkan.so.1 is not installed".
  std::string unavailable_because = {};
};

/// Makes the providers of one name. Any number of threads may call it at once.
class ProviderFactory {
 public:
  virtual ~ProviderFactory() = default;

  virtual std::string_view name() const = 0;

  /// Answers without loading anything, so that looking for one type of device spares the others' drivers.
  virtual bool may_serve(DeviceType /*type*/) const { return true; }

  /// `hardware` is what the operating system lists. This is called whenever devices are listed or a session
  /// wants the provider, and never before; a factory whose discovery is slow keeps the result.
  virtual Offer offer(std::span<const HardwareDevice> hardware) const = 0;

  /// `choice.devices` are among those offered, or empty if the provider was asked for by name; their default
  /// options are already in `choice.options`. Throws `kInvalidArgument` for a bad option, which is never
  /// forgiven; any other error is a failure to start, from which a session may fall back. The arguments
  /// last for the call only.
  virtual std::unique_ptr<Provider> create(const ProviderChoice& choice, const Options& session,
                                           const Log& log) const = 0;

  /// Opens the memory of an offered device that names one, for tensors made outside any session. The factory
  /// keeps it, and its providers on that device return the same object, so that they all share tensors.
  virtual std::shared_ptr<DeviceMemory> memory(const ProviderDevice& /*device*/) const { return nullptr; }

  /// Of the offered device at this position, if it has a way to find them.
  virtual std::optional<MachineLimits> measure_limits(size_t /*device*/) const { return std::nullopt; }
};

}  // namespace sardonyx
