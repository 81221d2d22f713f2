#pragma once

#include <memory>

#include "base/memory_cap.h"
#include "base/thread_pool.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// The threads and the memory that a session may use, however many programs it comes to have.
struct Budget {
  explicit Budget(const Options& options);

  std::shared_ptr<ThreadPool> pool;
  /// Null if there is none.
  std::shared_ptr<MemoryCap> cap;
};

}  // namespace sardonyx
