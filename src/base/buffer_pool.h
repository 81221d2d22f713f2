#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/memory.h"

namespace sardonyx {

/// Recycles the buffers that runs hand out as results. Fresh pages cost a fault each, which for large outputs
/// (a decoder's cache) can outweigh the arithmetic. One thread at a time may take; any may drop a buffer.
class BufferPool {
 public:
  std::shared_ptr<void> take(std::size_t size);

  /// Ends a run. Forgets the buffers that recent runs did not take; each is freed once its holder drops it.
  void end_run();

 private:
  struct Buffer {
    Block block;
    std::atomic<bool> lent{false};
    unsigned idle_runs = 0;
  };

  std::vector<std::shared_ptr<Buffer>> buffers_;
};

}  // namespace sardonyx
