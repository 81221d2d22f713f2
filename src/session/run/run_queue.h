#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "base/os/process.h"

namespace sardonyx {

/// Runs jobs in the background. Its threads end as soon as there is nothing to do, and keep the queue alive
/// until then, so a job may release the queue's owner.
class RunQueue : public std::enable_shared_from_this<RunQueue> {
 public:
  /// `job` must not throw.
  void submit(std::function<void()> job, int most_threads);

 private:
  /// An empty one lets the thread go.
  std::function<void()> next_job();

  std::deque<std::function<void()>> waiting_;
  int threads_ = 0;
  unsigned generation_ = os::fork_generation();
};

}  // namespace sardonyx
