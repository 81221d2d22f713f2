#include "session/run/run_queue.h"

#include <thread>
#include <utility>

#include "base/process_wide.h"

namespace sardonyx {
namespace {

struct AllQueues {};
/// One for all, since that is safe across fork.
using Lock = ProcessWide<AllQueues>;

}  // namespace

void RunQueue::submit(std::function<void()> job, int most_threads) {
  const unsigned generation = os::fork_generation();
  std::deque<std::function<void()>> of_parent;  // Outlives the lock, since a job may hold a session.
  const Lock lock;
  if (std::exchange(generation_, generation) != generation) {
    of_parent.swap(waiting_);
    threads_ = 0;
  }
  // The thread comes first: if it cannot start, the job must not run later.
  if (threads_ < most_threads) {
    std::thread([queue = shared_from_this()] {
      while (const std::function<void()> next = queue->next_job()) next();
    }).detach();
    ++threads_;
  }
  waiting_.push_back(std::move(job));
}

std::function<void()> RunQueue::next_job() {
  const Lock lock;
  if (waiting_.empty()) {
    --threads_;
    return {};
  }
  std::function<void()> job = std::move(waiting_.front());
  waiting_.pop_front();
  return job;
}

}  // namespace sardonyx
