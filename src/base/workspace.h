#pragma once

#include <memory>

#include "base/function_ref.h"
#include "base/integers.h"
#include "base/memory.h"

namespace sardonyx {

class ThreadPool;

/// Decides whether a run must end early.
class StopSignal {
 public:
  virtual ~StopSignal() = default;
  /// Throws if it must. `on_caller` tells the thread that started the run from the workers.
  virtual void check(bool on_caller) = 0;
};

/// What a kernel may use while it runs: threads, temporary memory and the run's stop signal.
class Workspace {
 public:
  /// Without a pool, all work is done by the calling thread.
  explicit Workspace(ThreadPool* pool = nullptr);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  /// Frees the scratch memory of the pool's idle workers too.
  ~Workspace();

  /// How many to split work for. It stays the same within a step.
  int threads() const { return threads_; }

  /// Checks for a stop, and takes note of the other callers that share the pool now.
  void start_step() {
    check_stop();
    if (pool_ != nullptr) take_fair_share();
  }

  /// Calls `task` for each index below `count`, with a single-threaded workspace of the thread's own.
  /// The scratch memory that a task takes is released when it returns.
  void parallel_for(int64_t count, FunctionRef<void(int64_t index, Workspace& local)> task);

  /// Covers `0..count` in ranges. `item_cost`, roughly in processor cycles, keeps small jobs on one thread.
  /// Range limits vary with the thread count, so results must not depend on them.
  void parallel_ranges(int64_t count, int64_t item_cost, FunctionRef<void(int64_t begin, int64_t end)> body);
  void parallel_ranges(int64_t count, int64_t item_cost,
                       FunctionRef<void(int64_t begin, int64_t end, Workspace& local)> body);

  /// The same in order and on this thread, for work that cannot be shared but must be stoppable.
  void serial_ranges(int64_t count, int64_t item_cost,
                     FunctionRef<void(int64_t begin, int64_t end)> body) const;

  /// Into how many tasks to cut a job of `cost` cycles: 1 if sharing it would not pay.
  int64_t task_count(double cost) const;

  /// Uninitialised memory, until the enclosing step, task or `ScratchScope` ends.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(scratch_.push(saturated_size(checked_multiply(count, sizeof(T)))));
  }

  /// Throws if the run has been told to stop. Parallel loops call it; uneven serial ones use `StopChecks`.
  void check_stop() const {
    if (stop_ != nullptr) stop_->check(on_caller_);
  }
  void set_stop_signal(StopSignal* stop) { stop_ = stop; }

 private:
  friend class ScratchScope;
  class OfWorkers;

  void take_fair_share();

  /// Null if there is one thread.
  ThreadPool* pool_ = nullptr;
  int threads_ = 1;
  StopSignal* stop_ = nullptr;
  bool on_caller_ = true;
  ScratchStack scratch_;
  /// What the calling thread's own tasks get.
  std::unique_ptr<Workspace> own_;
  std::shared_ptr<OfWorkers> of_workers_;
};

/// Releases, as it ends, the scratch memory taken since it began.
class ScratchScope {
 public:
  explicit ScratchScope(Workspace& workspace) : stack_(workspace.scratch_), mark_(stack_.mark()) {}
  ScratchScope(const ScratchScope&) = delete;
  ScratchScope& operator=(const ScratchScope&) = delete;
  ~ScratchScope() { stack_.pop_to(mark_); }

 private:
  ScratchStack& stack_;
  size_t mark_;
};

}  // namespace sardonyx
