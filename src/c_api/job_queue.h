#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace sardonyx::c_api {

/// Runs jobs in the background, as many at once as the process has processors. Its threads end as soon as
/// there is nothing to do, and keep the queue alive until then, so a job may release the queue's owner.
class JobQueue : public std::enable_shared_from_this<JobQueue> {
 public:
  /// `job` must not throw.
  void submit(std::function<void()> job);

 private:
  void work();

  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  int threads_ = 0;
};

}  // namespace sardonyx::c_api
