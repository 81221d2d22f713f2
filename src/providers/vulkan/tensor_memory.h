#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "providers/vulkan/memory.h"
#include "tensor/device_memory.h"

namespace sardonyx::vulkan {

/// The memory of the tensors on one device.
///
/// Vulkan 1.1 has no pointers, so a tensor's address is a number that stands for a span. None is used twice,
/// which makes a stale or foreign address an error.
class TensorMemory final : public DeviceMemory {
 public:
  TensorMemory(Device& device, size_t device_id);

  static MemoryKind kind_of(size_t device_id);

  size_t bytes_for(const Tensor& layout) const override;
  std::unique_ptr<DeviceQueue> make_queue(const Workspace& caller) override;

  /// Throws unless that many bytes at that address are allocated.
  Span span_at(const void* address, int64_t bytes);
  /// Also throws if the tensor's elements are widened, and it starts inside an allocation.
  Span span_of(const Tensor& tensor, int64_t bytes);
  Span span_of(const Tensor& tensor) { return span_of(tensor, static_cast<int64_t>(bytes_for(tensor))); }
  /// An address stands for the same span for as long as this stays the same.
  uint64_t free_count() const { return free_count_; }

 private:
  void* take(size_t bytes) override;
  void give_back(void* address) noexcept override;

  Device& device_;
  std::mutex mutex_;
  /// Beyond what any processor maps, so that a program which reads one faults at once.
  uint64_t next_address_ = uint64_t{1} << 60;
  std::map<uint64_t, Allocation> allocations_;
  std::atomic<uint64_t> free_count_ = 0;
};

/// What such a tensor takes there. Throws a provider failure if the device cannot bind it.
int64_t bindable_bytes(const Device& device, ElementType type, const Shape& shape);

}  // namespace sardonyx::vulkan
