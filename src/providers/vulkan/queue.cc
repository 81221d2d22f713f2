#include "providers/vulkan/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {
namespace {

constexpr int64_t kLeastStaged = int64_t{64} << 10;
constexpr int64_t kMostStaged = int64_t{16} << 20;

/// `count` elements of a tensor in the host's memory.
Tensor piece_of(const Tensor& tensor, int64_t first, int64_t count) {
  return Tensor::borrow(tensor.type(), {count},
                        static_cast<const std::byte*>(tensor.raw_data()) + first * size_of(tensor.type()));
}

}  // namespace

Span Queue::stage(Staging& staging, MemoryPool& pool, int64_t bytes) {
  // With room to spare, a small tensor that grows, as a mask does, seldom moves the ones after it.
  const auto room = bytes < kLeastStaged
                        ? static_cast<int64_t>(std::bit_ceil<uint64_t>(RangeAllocator::padded(bytes)))
                        : RangeAllocator::padded(bytes);
  if (const int64_t capacity = staging.memory.span().bytes; staging.used + room > capacity) {
    const int64_t wanted = std::clamp(std::max(staging.used + room, 2 * capacity), kLeastStaged, kMostStaged);
    if (staging.used > 0) finish();
    staging.memory.reserve(pool, wanted);
  }
  return staging.memory.span().part(std::exchange(staging.used, staging.used + room), bytes);
}

void Queue::add_copy(const Span& from, const Span& to) {
  if (copy_count_ == copies_.size()) copies_.emplace_back();
  keep(copies_[copy_count_], Command::copy(from, to));
  submissions_.add(copies_[copy_count_++]);
}

void Queue::copy(const Tensor& from, Tensor& to) {
  const DriverUse use;
  TensorMemory& memory = *device_.tensors;
  if (from.space() == to.space()) return add_copy(memory.span_of(from), memory.span_of(to));
  const bool uploads = from.space().is_host();
  const Span whole = memory.span_of(uploads ? to : from);
  const int64_t width = stored_bytes(from.type(), 1);
  for (int64_t first = 0; first < from.size(); first += kMostStaged / width) {
    const int64_t count = std::min(from.size() - first, kMostStaged / width);
    const Span piece = whole.part(first * width, count * width);
    if (uploads) {
      const Span staged = stage(uploads_, device_.upload_memory, piece.bytes);
      store(piece_of(from, first, count), staged.mapped);
      add_copy(staged, piece);
    } else {
      const Span staged = stage(downloads_, device_.download_memory, piece.bytes);
      add_copy(piece, staged);
      arrivals_.push_back({staged.mapped, piece_of(to, first, count)});
    }
  }
}

void Queue::watch(const Span& fault, const FaultDescriber& describe) {
  const Span staged = stage(downloads_, device_.download_memory, fault.bytes);
  add_copy(fault, staged);
  arrivals_.push_back({.staged = staged.mapped, .describe = &describe});
}

Span Queue::temporary(size_t i, int64_t bytes) {
  if (i >= temporaries_.size()) temporaries_.resize(i + 1);
  Temporary& kept = temporaries_[i];
  if (!kept.address || kept.span.bytes < bytes) {
    const int64_t roomy = std::min(kept.span.bytes + kept.span.bytes / 4, device_.largest_binding());
    const int64_t capacity = RangeAllocator::padded(std::max(bytes, roomy));
    if (kept.address) finish();
    kept = {};
    kept.address = device_.tensors->allocate(static_cast<size_t>(capacity));
    kept.span = device_.tensors->span_at(kept.address.get(), capacity);
  }
  return kept.span.part(0, bytes);
}

void Queue::finish() {
  const DriverUse use;
  submissions_.finish();
  uploads_.used = downloads_.used = 0;
  copy_count_ = 0;
  for (Arrival& arrival : std::exchange(arrivals_, {})) {
    if (arrival.describe == nullptr) {
      fetch(arrival.staged, arrival.target);
      continue;
    }
    Fault fault{};
    std::memcpy(&fault, arrival.staged, sizeof(fault));
    if (fault.raised != 0) fail("{}", (*arrival.describe)(fault));
  }
}

}  // namespace sardonyx::vulkan
