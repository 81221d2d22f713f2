#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tensor/device_memory.h"

namespace sardonyx {

/// One caller's queues, one for each memory that it has touched. Every copy to or from a device passes here.
class DeviceQueues {
 public:
  explicit DeviceQueues(const Workspace& caller) : caller_(caller) {}

  bool empty() const { return !kHasDevices || lanes_.empty(); }
  /// Has this queue serve the memory, in place of the memory's own, unless one does already.
  void add(std::shared_ptr<DeviceMemory> memory, std::unique_ptr<DeviceQueue> queue);
  /// For a kernel to give work to. The queue counts as busy from now until `finish`.
  DeviceQueue& of(MemorySpace space);

  /// Between tensors of one type and size, wherever they lie. As in `DeviceQueue::copy`, the target is
  /// written in the order of its device's work, or on the host by the next `finish`.
  void copy(const Tensor& from, Tensor& to);

  void start_run();
  /// Waits for all the work.
  void finish() {
    if (kHasDevices && is_busy_) finish_lanes();
  }
  /// Returns what has been copied since the last call.
  CopiedBytes end_run();
  /// After an error: drops the queues if any has work, so that memory may be freed.
  void abandon() {
    if (kHasDevices && std::exchange(is_busy_, false)) lanes_.clear();
  }

 private:
  struct Lane {
    std::shared_ptr<DeviceMemory> memory;
    std::unique_ptr<DeviceQueue> queue;
    bool is_busy = false;
  };

  Lane& busy_lane(MemorySpace space);
  void finish_lanes();

  const Workspace& caller_;
  /// The owners of what is being copied, which an error must not free under the device.
  std::vector<std::shared_ptr<const void>> in_transit_;
  std::vector<Lane> lanes_;
  bool is_busy_ = false;
  CopiedBytes copied_;
};

/// The same copy outside a run. It is complete on return.
void copy_and_wait(const Tensor& from, Tensor& to);

}  // namespace sardonyx
