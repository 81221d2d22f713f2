#include "base/workspace.h"

#include <algorithm>

#include "base/thread_pool.h"

namespace sardonyx {
namespace {

// In cycles. Below the first, handing a task to another core costs more than it saves; above the second, a
// stop request could wait too long for the task to end, since an estimate may be ten times too low.
constexpr double kSmallestTask = 12e3;
constexpr double kLargestTask = 4e6;
// More tasks than threads let the others take over from one that was delayed.
constexpr int kTasksPerThread = 4;

}  // namespace

Workspace::Workspace(ThreadPool* pool) : pool_(pool) {
  if (pool == nullptr || pool->threads() == 1) return;
  for (int thread = 0; thread < pool->threads(); ++thread) {
    workers_.push_back(std::make_unique<Workspace>());
    workers_.back()->on_caller_ = thread == 0;
  }
}

void Workspace::set_stop_signal(StopSignal* stop) {
  stop_ = stop;
  for (const auto& worker : workers_) worker->stop_ = stop;
}

void Workspace::parallel_for(int64_t count, FunctionRef<void(int64_t, Workspace&)> task) {
  const auto run = [&](int64_t index, Workspace& local) {
    const ScratchScope scope(local);
    if (count > 1) local.check_stop();
    task(index, local);
  };
  if (workers_.empty() || count == 1) {
    for (int64_t index = 0; index < count; ++index) run(index, workers_.empty() ? *this : *workers_[0]);
  } else {
    pool_->run(count, [&](int64_t index, int thread) { run(index, *workers_[thread]); });
  }
}

int64_t Workspace::task_count(double cost) const {
  int64_t tasks = 1;
  if (threads() > 1) {
    tasks = static_cast<int64_t>(std::clamp(cost / kSmallestTask, 1.0, double{kTasksPerThread} * threads()));
    if (tasks > threads()) tasks -= tasks % threads();
  }
  return std::max(tasks, static_cast<int64_t>(std::min(cost / kLargestTask, 1e6)));
}

void Workspace::parallel_ranges(int64_t count, int64_t item_cost,
                                FunctionRef<void(int64_t, int64_t, Workspace&)> body) {
  if (count <= 0) return;
  const int64_t tasks =
      std::min(count, task_count(static_cast<double>(count) * static_cast<double>(item_cost)));
  const auto start_of = [&](int64_t task) { return count / tasks * task + std::min(task, count % tasks); };
  parallel_for(tasks,
               [&](int64_t task, Workspace& local) { body(start_of(task), start_of(task + 1), local); });
}

void Workspace::parallel_ranges(int64_t count, int64_t item_cost, FunctionRef<void(int64_t, int64_t)> body) {
  parallel_ranges(count, item_cost, [&](int64_t begin, int64_t end, Workspace&) { body(begin, end); });
}

void Workspace::serial_ranges(int64_t count, int64_t item_cost,
                              FunctionRef<void(int64_t, int64_t)> body) const {
  const int64_t step = static_cast<int64_t>(kLargestTask) / std::max<int64_t>(item_cost, 1) + 1;
  for (int64_t begin = 0; begin < count; begin += step) {
    if (begin > 0) check_stop();
    body(begin, std::min(count, begin + step));
  }
}

}  // namespace sardonyx
