#include "base/buffer_pool.h"

#include <algorithm>

#include "base/os/pages.h"

namespace sardonyx {
namespace {

// The heap recycles smaller buffers well enough.
constexpr std::size_t kSmallestPooled = std::size_t{64} << 10;
constexpr std::size_t kMostBuffers = 1024;
// A caller often holds one run's results until the next has returned.
constexpr unsigned kMostIdleRuns = 3;

}  // namespace

std::shared_ptr<void> BufferPool::take(std::size_t size) {
  if (size < kSmallestPooled) return allocate_shared_bytes(size);
  const auto fits = std::ranges::find_if(buffers_, [&](const std::shared_ptr<Buffer>& buffer) {
    const std::size_t capacity = buffer->block.size();
    return capacity >= size && capacity / 2 <= size && !buffer->lent.load(std::memory_order_acquire);
  });
  std::shared_ptr<Buffer> buffer = fits != buffers_.end() ? *fits : nullptr;
  if (!buffer) {
    buffer = std::make_shared<Buffer>();
    // Leaves room for a result that grows from run to run, unless that sum wraps.
    buffer->block = Block(std::max(size, size + size / 8));
    os::expect_writes(buffer->block.data(), size);
    if (buffers_.size() < kMostBuffers) buffers_.push_back(buffer);
  }
  buffer->idle_runs = 0;
  buffer->lent.store(true, std::memory_order_relaxed);
  return {buffer->block.data(), [buffer](void*) { buffer->lent.store(false, std::memory_order_release); }};
}

void BufferPool::end_run() {
  std::erase_if(buffers_,
                [](const std::shared_ptr<Buffer>& buffer) { return ++buffer->idle_runs > kMostIdleRuns; });
}

}  // namespace sardonyx
