#include "c_api/job_queue.h"

#include <thread>
#include <utility>

#include "base/os/threads.h"

namespace sardonyx::c_api {

void JobQueue::submit(std::function<void()> job) {
  static const int most_threads = os::cpu_budget();
  const std::scoped_lock lock(mutex_);
  // The thread comes first: if it cannot start, the job must not run later.
  if (threads_ < most_threads) {
    std::thread(&JobQueue::work, shared_from_this()).detach();
    ++threads_;
  }
  waiting_.push_back(std::move(job));
}

void JobQueue::work() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    std::function<void()> job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
  --threads_;
}

}  // namespace sardonyx::c_api
