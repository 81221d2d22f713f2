#pragma once

#include <memory>
#include <vector>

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

  int threads() const { return workers_.empty() ? 1 : static_cast<int>(workers_.size()); }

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
    return static_cast<T*>(scratch_.push(static_cast<size_t>(checked_multiply(count, sizeof(T)))));
  }

  /// Throws if the run has been told to stop. Parallel loops call it; uneven serial ones use `StopChecks`.
  void check_stop() const {
    if (stop_ != nullptr) stop_->check(on_caller_);
  }
  void set_stop_signal(StopSignal* stop);

 private:
  friend class ScratchScope;

  ThreadPool* pool_;
  StopSignal* stop_ = nullptr;
  bool on_caller_ = true;
  ScratchStack scratch_;
  std::vector<std::unique_ptr<Workspace>> workers_;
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
