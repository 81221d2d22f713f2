#include "base/workspace.h"

#include <algorithm>

#include "base/memory_cap.h"
#include "base/process_wide.h"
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

/// A workspace for each of a pool's workers, whichever caller it helps. Callers under different memory caps
/// have different sets, so that each cap counts the scratch memory that its own runs use.
class Workspace::OfWorkers {
 public:
  explicit OfWorkers(const ThreadPool& pool) : pool_(&pool), idle_(pool.threads()) {}

  static std::shared_ptr<OfWorkers> shared_by(const ThreadPool& pool) {
    const ProcessWide<std::vector<std::weak_ptr<OfWorkers>>> all;
    std::erase_if(*all, [](const auto& each) { return each.expired(); });
    for (const auto& each : *all) {
      auto set = each.lock();
      if (set && set->pool_ == &pool && set->cap_ == MemoryCapScope::current()) return set;
    }
    auto set = std::make_shared<OfWorkers>(pool);
    all->push_back(set);
    return set;
  }

  /// A workspace is out of its place while in use, so that any thread may `free_idle` without a lock.
  auto borrow(int thread) {
    std::atomic<Workspace*>& place = idle_[thread].workspace;
    Workspace* kept = place.exchange(nullptr, std::memory_order_acquire);
    const auto put_back = [&place](Workspace* used) { place.store(used, std::memory_order_release); };
    return std::unique_ptr<Workspace, decltype(put_back)>(kept != nullptr ? kept : new Workspace, put_back);
  }

  void free_idle() {
    for (Place& place : idle_) delete place.workspace.exchange(nullptr);
  }

 private:
  struct alignas(kCacheLine) Place {
    std::atomic<Workspace*> workspace{nullptr};
  };

  const ThreadPool* pool_;
  std::shared_ptr<MemoryCap> cap_ = MemoryCapScope::current();
  std::vector<Place> idle_;
};

Workspace::Workspace(ThreadPool* pool) {
  if (pool == nullptr || pool->threads() == 1) return;
  pool_ = pool;
  threads_ = pool->threads();
  own_ = std::make_unique<Workspace>();
  of_workers_ = OfWorkers::shared_by(*pool);
}

Workspace::~Workspace() {
  if (of_workers_) of_workers_->free_idle();
}

void Workspace::take_fair_share() { threads_ = pool_->fair_share(); }

void Workspace::parallel_for(int64_t count, FunctionRef<void(int64_t, Workspace&)> task) {
  const auto run = [&](int64_t index, Workspace& local) {
    const ScratchScope scope(local);
    if (count > 1) local.check_stop();
    task(index, local);
  };
  Workspace& own = own_ ? *own_ : *this;
  own.stop_ = stop_;
  if (threads_ == 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) run(index, own);
    return;
  }
  pool_->run(count, [&](int64_t index, int thread) {
    if (thread == 0) return run(index, own);
    const auto local = of_workers_->borrow(thread);
    local->stop_ = stop_;
    local->on_caller_ = false;
    run(index, *local);
  });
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
  int64_t tasks = std::min(count, task_count(static_cast<double>(count) * static_cast<double>(item_cost)));
  // Some tasks would be twice as long as the others.
  if (tasks > threads() && count < 2 * tasks) tasks = count;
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
