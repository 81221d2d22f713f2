#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "base/export.h"
#include "base/function_ref.h"

namespace sardonyx {

/// N - 1 workers that help any number of callers. They spin briefly after a job and then sleep.
/// A pool made before `fork` starts new workers in the child when it is next used.
class ThreadPool {
  class Crew;

 public:
  struct Settings {
    int threads = 1;
    /// Long enough to bridge the serial steps between two parallel ones.
    std::chrono::microseconds spin{500};
    /// For each worker, the processors it may run on, counted from 0. Empty pins nothing.
    std::vector<std::vector<int>> affinities = {};
    /// Workers stand back while they and the callers would outnumber both these and `threads`. 0 means the
    /// process's CPU budget.
    int cores = 0;

    bool operator==(const Settings&) const = default;
  };
  using Task = FunctionRef<void(std::int64_t index, int thread)>;

  /// Counts its thread as a caller, busy on a core and about to bring jobs. While there is none, the workers
  /// share one short allowance for spinning, so that the idle cost of a run does not grow with their number.
  class Call {
   public:
    explicit Call(ThreadPool& pool);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    Crew* crew_;
  };

  explicit ThreadPool(Settings settings);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return settings_.threads; }
  /// The threads that one of the present callers can expect for a job, its own included.
  int fair_share() const;

  /// Calls `task` for each index below `count`, on at most that many threads; the caller is thread 0.
  /// Tasks run under the caller's memory cap and handling of denormals. Rethrows a task's exception.
  void run(std::int64_t count, Task task);

  /// While set, this runs the jobs of every pool instead: it lets a benchmark time their tasks one by one.
  SARDONYX_INTERNAL_API static std::atomic<void (*)(std::int64_t count, Task task)> job_recorder;

 private:
  Crew* crew_of_this_process();

  Settings settings_;
  std::atomic<Crew*> crew_{nullptr};
};

}  // namespace sardonyx
