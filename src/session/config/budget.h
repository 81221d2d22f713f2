#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/memory_cap.h"
#include "base/thread_pool.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// `CopiedBytes`, as any number of runs add to it.
struct CopyMeter {
  std::atomic<std::int64_t> to_devices = 0;
  std::atomic<std::int64_t> to_host = 0;
};

/// The threads and the memory that a session may use, however many programs it comes to have.
struct Budget {
  explicit Budget(const Options& options);

  std::shared_ptr<ThreadPool> pool;
  /// Null if there is none.
  std::shared_ptr<MemoryCap> cap;
  std::shared_ptr<CopyMeter> copied = std::make_shared<CopyMeter>();
};

}  // namespace sardonyx
