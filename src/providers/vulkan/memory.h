#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/integers.h"
#include "providers/vulkan/api.h"

namespace sardonyx::vulkan {

class Device;

/// The coarsest alignment that a device may ask of a storage buffer's offset.
inline constexpr int64_t kAlignment = 256;

/// Hands out aligned ranges of `0..capacity`, each from the smallest gap that fits.
class RangeAllocator {
 public:
  explicit RangeAllocator(int64_t capacity) : capacity_(capacity), gaps_{{0, capacity}} {}

  /// What a range of `bytes` takes up. It is never 0, since no buffer may be empty.
  static int64_t padded(int64_t bytes) { return round_up(bytes > 0 ? bytes : 1, kAlignment); }

  std::optional<int64_t> take(int64_t bytes);
  void give_back(int64_t offset, int64_t bytes);

  int64_t capacity() const { return capacity_; }
  bool is_unused() const { return gaps_.size() == 1 && gaps_.begin()->second == capacity_; }

 private:
  int64_t capacity_;
  std::map<int64_t, int64_t> gaps_;  // Sizes by offset.
};

/// A part of a buffer.
struct Span {
  VkBuffer buffer = VK_NULL_HANDLE;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Its first byte, in memory that the host reaches.
  std::byte* mapped = nullptr;
  /// Tells its buffer from a later one to which the driver gives the same handle.
  uint64_t serial = 0;

  Span part(int64_t start, int64_t size) const {
    return {buffer, offset + start, size, mapped != nullptr ? mapped + start : nullptr, serial};
  }
  bool operator==(const Span&) const = default;
};

class MemoryPool;

/// A span that goes back to its pool.
class Allocation {
 public:
  Allocation() = default;
  Allocation(MemoryPool& pool, Span span) : pool_(&pool), span_(span) {}
  Allocation(Allocation&& other) noexcept
      : pool_(std::exchange(other.pool_, nullptr)), span_(std::exchange(other.span_, {})) {}
  Allocation& operator=(Allocation&& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(span_, other.span_);
    return *this;
  }
  ~Allocation();

  const Span& span() const { return span_; }

  /// Makes room for `bytes`. The contents are lost if it has to grow.
  void reserve(MemoryPool& pool, int64_t bytes);

 private:
  MemoryPool* pool_ = nullptr;
  Span span_;
};

/// Cuts few large allocations into many, since a device may allow only 4096. Any thread may use it.
class MemoryPool {
 public:
  enum class Purpose { kCompute, kUpload, kDownload };

  MemoryPool(Device& device, Purpose purpose) : device_(device), purpose_(purpose) {}

  /// Throws a provider failure if memory has run out.
  Allocation allocate(int64_t bytes);
  /// What the pool holds of the driver's memory.
  int64_t held_bytes();

 private:
  friend class Allocation;

  struct Block {
    RangeAllocator ranges;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    Span whole = {};
  };

  void create(Block& block) const;
  void destroy(const Block& block) const;
  uint32_t memory_type(uint32_t allowed) const;
  void give_back(const Span& span);

  Device& device_;
  Purpose purpose_;
  std::mutex mutex_;
  std::list<Block> blocks_;
  int64_t held_bytes_ = 0;
};

}  // namespace sardonyx::vulkan
