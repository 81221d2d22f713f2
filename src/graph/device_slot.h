#pragma once

#include <memory>

#include "tensor/device_queues.h"

namespace sardonyx {

/// One caller's buffer on a device. It keeps its address from run to run unless it must grow, so that a
/// provider can replay what it has recorded.
class DeviceSlot {
 public:
  /// One that `lends` is for results: it makes the tensor an owner, and takes another buffer for as long as
  /// that is held. It starts with room for `expected_bytes`.
  DeviceSlot(DeviceQueues& queues, MemorySpace space, bool lends, size_t expected_bytes = 0)
      : queues_(queues), memory_(DeviceMemory::of(space)), lends_(lends), expected_bytes_(expected_bytes) {}

  /// Gives a tensor that has its type and shape its memory.
  void place(Tensor& tensor);

 private:
  void replace(size_t bytes);

  DeviceQueues& queues_;
  std::shared_ptr<DeviceMemory> memory_;
  bool lends_;
  size_t expected_bytes_;
  std::shared_ptr<void> buffer_;
  size_t capacity_ = 0;
};

}  // namespace sardonyx
