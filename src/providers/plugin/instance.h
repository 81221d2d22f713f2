#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "c_api/hosting/kernel_host.h"
#include "c_api/session_options.h"
#include "graph/args.h"
#include "providers/plugin/factory.h"
#include "tensor/device_memory.h"

namespace sardonyx::plugin {

/// A plugin's provider for one session, with its allocators and its data transfer.
class Instance {
 public:
  /// Throws if the provider fails to start, or needs what Sardonyx lacks. The factory outlives it.
  Instance(const PluginFactory& factory, const std::vector<const PluginDevice*>& devices, Options options,
           Log log);

  const PluginFactory& factory() const { return factory_; }
  OrtEp& provider() const { return *provider_; }
  const Options& options() const { return given_->options.options; }
  const std::vector<const OrtHardwareDevice*>& hardware() const { return given_->hardware; }
  std::shared_ptr<const c_api::KernelHost> host() const { return {given_, &given_->host}; }
  /// Null if it has none.
  const OrtKernelRegistry* registry() const { return registry_; }
  bool compiles() const { return provider_->compile != nullptr && provider_->release_compiled != nullptr; }
  bool prefers_channels_last() const { return layout_ == OrtEpDataLayout::kChannelsLast; }

  /// Null if it computes in the host's memory.
  const std::shared_ptr<DeviceMemory>& memory() const { return memory_; }
  std::unique_ptr<DeviceQueue> make_queue();

  /// While the model loads: a copy of a constant where the plugin reads it. Nodes that have one source share
  /// it.
  std::shared_ptr<const OrtValue> weight(const Tensor& constant, bool on_host);
  OrtAllocator& weight_allocator() const { return *weight_allocator_; }

  /// To be held around a call that may touch the device.
  std::unique_lock<std::recursive_mutex> exclusive() const;
  /// Calls `step` within a run of the plugin, with the caller's stream or null. Without device memory, each
  /// step is a run of its own.
  void compute(const Args& args, FunctionRef<void(OrtSyncStream*)> step);

 private:
  class Run;
  class Queue;

  /// What the provider may keep pointers to.
  struct Given {
    std::vector<const OrtHardwareDevice*> hardware;
    std::vector<const OrtKeyValuePairs*> metadata;
    OrtSessionOptions options;
    c_api::KernelHost host;
  };

  void create_provider();
  void ask_for_needs();
  void open_memory(const PluginDevice& device);

  const PluginFactory& factory_;
  std::shared_ptr<Given> given_;
  std::shared_ptr<OrtEp> provider_;
  const OrtKernelRegistry* registry_ = nullptr;
  OrtEpDataLayout layout_ = OrtEpDataLayout::kChannelsFirst;
  std::vector<std::shared_ptr<OrtAllocator>> allocators_;
  OrtAllocator* weight_allocator_ = &c_api::default_allocator();
  std::shared_ptr<OrtDataTransferImpl> transfer_;
  std::shared_ptr<DeviceMemory> memory_;
  std::shared_ptr<DeviceMemory> weight_memory_;
  std::map<std::tuple<const void*, ElementType, Shape, bool>, std::weak_ptr<const OrtValue>> weights_;
  bool runs_concurrently_ = true;
  std::atomic<bool> is_initialized_ = false;
  std::mutex turn_;
};

}  // namespace sardonyx::plugin
