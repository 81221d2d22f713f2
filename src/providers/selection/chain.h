#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "providers/devices/factories.h"
#include "providers/partition/placement.h"

namespace sardonyx {

class DeviceQueues;

/// A session's providers, started, in order of preference. Each method throws `ProviderFailure` if one fails.
class ProviderChain {
 public:
  struct Link {
    ProviderChoice choice;
    SharedFactory factory;
  };

  /// The CPU may only be the last of `links`. If it is not, it still steers control flow and works out
  /// shapes.
  ProviderChain(std::vector<Link> links, const Options& options, const Log& log);

  const std::vector<ProviderChoice>& choices() const { return choices_; }
  const Provider& cpu() const { return *providers_.back(); }
  bool is_cpu_alone() const { return providers_.size() == 1; }

  /// Shows each provider the model before it is optimised.
  void survey(const PlainModel& plain) const;
  /// Gives each node to the first provider that can run it, and leaves those that none can on the CPU.
  Placement place(Graph& graph) const;
  void lower(Graph& graph, Optimizer& optimizer) const;
  /// After the last rewrite: opens the regions that run node by node, and inserts the copies between spaces.
  void connect(Graph& graph) const;
  std::unique_ptr<Kernel> compile(Node& node) const;
  /// Gives a caller the queue of each provider that has a memory.
  void add_queues(DeviceQueues& queues, const Workspace& caller) const;

  /// Runs `use`, and makes a `DeviceFailure` in it a `ProviderFailure` if the device is one of this chain's.
  void blaming_devices(std::string_view happened, FunctionRef<void()> use) const;

 private:
  std::span<const std::unique_ptr<Provider>> accelerators() const {
    return std::span(providers_).first(providers_.size() - 1);
  }

  std::vector<ProviderChoice> choices_;
  std::vector<SharedFactory> factories_;  // They outlive their providers.
  /// The CPU is the last, listed or not.
  std::vector<std::unique_ptr<Provider>> providers_;
};

}  // namespace sardonyx
