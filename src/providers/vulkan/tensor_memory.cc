#include "providers/vulkan/tensor_memory.h"

#include "providers/vulkan/queue.h"
#include "providers/vulkan/storage.h"
#include "providers/vulkan/vulkan_provider.h"
#include "tensor/shapes.h"

namespace sardonyx::vulkan {

int64_t bindable_bytes(const Device& device, ElementType type, const Shape& shape) {
  const int64_t bytes = stored_bytes(type, element_count(shape));
  if (bytes > device.largest_binding()) {
    fail(ErrorCode::kProviderFailure,
         "a tensor of shape {} takes {} bytes, and the Vulkan device binds {} at most", shape, bytes,
         device.largest_binding());
  }
  return bytes;
}

TensorMemory::TensorMemory(Device& device, size_t device_id)
    : DeviceMemory(std::string(kVulkanProviderName), kind_of(device_id), false), device_(device) {}

MemoryKind TensorMemory::kind_of(size_t device_id) {
  // Khronos's id, and not the card's: with that, this memory would pass for CUDA's or HIP's.
  constexpr uint32_t kKhronos = 0x10000;
  return {"Vulkan", DeviceType::kGpu, kKhronos, static_cast<int>(device_id)};
}

size_t TensorMemory::bytes_for(const Tensor& layout) const {
  require(is_storable(layout.type()) || is_packed(layout.type()), "a Vulkan device does not hold {}",
          layout.type());
  return static_cast<size_t>(bindable_bytes(device_, layout.type(), layout.shape()));
}

std::unique_ptr<DeviceQueue> TensorMemory::make_queue(const Workspace& caller) {
  return std::make_unique<Queue>(device_, caller);
}

void* TensorMemory::take(size_t bytes) {
  const DriverUse use;
  require(bytes < size_t{1} << 60, "no device has {} bytes of memory", bytes);
  Allocation allocation = device_.compute_memory.allocate(static_cast<int64_t>(bytes));
  const std::scoped_lock lock(mutex_);
  const uint64_t address = std::exchange(next_address_, next_address_ + allocation.span().bytes);
  allocations_.emplace(address, std::move(allocation));
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void TensorMemory::give_back(void* address) noexcept {
  const auto use = DriverUse::if_possible();
  if (!use) return;
  const std::scoped_lock lock(mutex_);
  allocations_.erase(reinterpret_cast<uint64_t>(address));
  ++free_count_;
}

Span TensorMemory::span_at(const void* address, int64_t bytes) {
  const auto number = reinterpret_cast<uint64_t>(address);
  const std::scoped_lock lock(mutex_);
  if (const auto after = allocations_.upper_bound(number); after != allocations_.begin()) {
    const auto& [start, allocation] = *std::prev(after);
    const uint64_t offset = number - start;
    if (offset % kAlignment == 0 && std::cmp_less_equal(offset, allocation.span().bytes - bytes))
      return allocation.span().part(static_cast<int64_t>(offset), bytes);
  }
  fail(
      "the Vulkan device has no {} bytes at the address {:#x}. Give the address of a living tensor on that "
      "device, of the same type",
      bytes, number);
}

Span TensorMemory::span_of(const Tensor& tensor, int64_t bytes) {
  const Span span = span_at(tensor.raw_data(), bytes);
  if (std::cmp_equal(stored_bytes(tensor.type(), 1), size_of(tensor.type()))) return span;
  // An offset that the caller has counted in the host's bytes would lead to other elements.
  const std::scoped_lock lock(mutex_);
  require(allocations_.contains(reinterpret_cast<uint64_t>(tensor.raw_data())),
          "a Vulkan device widens {}, so such a tensor cannot start inside another's memory. Allocate it by "
          "itself",
          tensor.type());
  return span;
}

}  // namespace sardonyx::vulkan
