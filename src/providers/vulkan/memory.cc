#include "providers/vulkan/memory.h"

#include <algorithm>

#include "providers/vulkan/device.h"

namespace sardonyx::vulkan {
namespace {

// Blocks double from the one size to the other. A request of over half the latter gets a block of its own.
constexpr int64_t kFirstBlock = int64_t{1} << 20;
constexpr int64_t kLargestSharedBlock = int64_t{64} << 20;

}  // namespace

std::optional<int64_t> RangeAllocator::take(int64_t bytes) {
  bytes = padded(bytes);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  if (best == gaps_.end()) return std::nullopt;
  const auto [offset, size] = *best;
  gaps_.erase(best);
  if (size > bytes) gaps_.emplace(offset + bytes, size - bytes);
  return offset;
}

void RangeAllocator::give_back(int64_t offset, int64_t bytes) {
  const auto gap = gaps_.emplace(offset, padded(bytes)).first;
  const auto absorb_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == gaps_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    gaps_.erase(next);
  };
  absorb_next(gap);
  if (gap != gaps_.begin()) absorb_next(std::prev(gap));
}

Allocation::~Allocation() {
  if (pool_ != nullptr) pool_->give_back(span_);
}

void Allocation::reserve(MemoryPool& pool, int64_t bytes) {
  if (pool_ != nullptr && span_.bytes >= bytes) return;
  // Shapes that have grown once, as a decoder's do, will grow again. Every device allocates 1 GiB at once.
  const int64_t roomy = std::min(span_.bytes + span_.bytes / 4, int64_t{1} << 30);
  *this = Allocation();
  *this = pool.allocate(std::max(bytes, roomy));
}

uint32_t MemoryPool::memory_type(uint32_t allowed) const {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags needed = purpose_ == Purpose::kCompute ? kLocal : kMapped;
  // Uncached memory is slow to read. Types with fewer flags come first in the list, so the first match spares
  // the small window that is both local and mapped.
  const VkMemoryPropertyFlags wanted =
      needed | (purpose_ == Purpose::kDownload ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0);
  const VkPhysicalDeviceMemoryProperties& memory = device_.memory_properties;
  for (const VkMemoryPropertyFlags flags : {wanted, needed}) {
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  fail(ErrorCode::kProviderFailure, "the device has no memory with the flags {:#x}", needed);
}

void MemoryPool::create(Block& block) const {
  const DeviceFunctions& vk = device_.vk;
  static std::atomic<uint64_t> blocks_made = 0;
  block.whole.serial = ++blocks_made;
  block.whole.bytes = block.ranges.capacity();
  const std::string doing = format("allocate {} bytes", block.whole.bytes);
  if (static_cast<VkDeviceSize>(block.whole.bytes) > device_.adapter.largest_allocation) {
    fail(ErrorCode::kProviderFailure, "Vulkan cannot {}: the device allows {} at once", doing,
         device_.adapter.largest_allocation);
  }
  auto buffer = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  buffer.size = block.whole.bytes;
  buffer.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (purpose_ == Purpose::kCompute ? VK_BUFFER_USAGE_STORAGE_BUFFER_BIT : 0);
  block.whole.buffer = device_.make(vk.vkCreateBuffer, buffer, doing);

  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(device_.handle, block.whole.buffer, &needs);
  auto memory = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  memory.allocationSize = needs.size;
  memory.memoryTypeIndex = memory_type(needs.memoryTypeBits);
  const uint32_t heap = device_.memory_properties.memoryTypes[memory.memoryTypeIndex].heapIndex;
  if (needs.size > device_.memory_properties.memoryHeaps[heap].size)
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, doing);
  if (device_.allocation_count > device_.limits().maxMemoryAllocationCount)
    check(VK_ERROR_TOO_MANY_OBJECTS, doing);
  block.memory = device_.make(vk.vkAllocateMemory, memory, doing);
  device_.check(vk.vkBindBufferMemory(device_.handle, block.whole.buffer, block.memory, 0), doing);
  if (purpose_ == Purpose::kCompute) return;
  void* mapped = nullptr;
  device_.check(vk.vkMapMemory(device_.handle, block.memory, 0, VK_WHOLE_SIZE, 0, &mapped), doing);
  block.whole.mapped = static_cast<std::byte*>(mapped);
}

void MemoryPool::destroy(const Block& block) const {
  device_.vk.vkDestroyBuffer(device_.handle, block.whole.buffer, nullptr);
  device_.vk.vkFreeMemory(device_.handle, block.memory, nullptr);
  --device_.allocation_count;
}

Allocation MemoryPool::allocate(int64_t bytes) {
  bytes = RangeAllocator::padded(bytes);
  const std::scoped_lock lock(mutex_);
  for (Block& block : blocks_) {
    if (const auto offset = block.ranges.take(bytes)) return {*this, block.whole.part(*offset, bytes)};
  }
  const int64_t shared =
      std::min(std::clamp(held_bytes_, kFirstBlock, kLargestSharedBlock), device_.largest_binding());
  Block& block = blocks_.emplace_back(
      Block{RangeAllocator(2 * bytes > kLargestSharedBlock ? bytes : std::max(bytes, shared))});
  ++device_.allocation_count;
  try {
    create(block);
  } catch (...) {
    destroy(block);
    blocks_.pop_back();
    throw;
  }
  held_bytes_ += block.whole.bytes;
  return {*this, block.whole.part(*block.ranges.take(bytes), bytes)};
}

int64_t MemoryPool::held_bytes() {
  const std::scoped_lock lock(mutex_);
  return held_bytes_;
}

void MemoryPool::give_back(const Span& span) {
  const auto use = DriverUse::if_possible();
  if (!use) return;
  const std::scoped_lock lock(mutex_);
  const auto block =
      std::ranges::find(blocks_, span.buffer, [](const Block& each) { return each.whole.buffer; });
  block->ranges.give_back(span.offset, span.bytes);
  if (!block->ranges.is_unused()) return;
  held_bytes_ -= block->whole.bytes;
  destroy(*block);
  blocks_.erase(block);
}

}  // namespace sardonyx::vulkan
