#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"

namespace sardonyx {

/// N threads of work: the caller and N - 1 workers, which spin briefly after a job and then sleep.
/// A pool made before `fork` starts new workers in the child when it is next used.
class ThreadPool {
 public:
  struct Settings {
    int threads = 1;
    /// Long enough to bridge the serial steps between two parallel ones.
    std::chrono::microseconds spin{500};
    /// For each worker, the processors it may run on, counted from 0. Empty pins nothing.
    std::vector<std::vector<int>> affinities = {};

    bool operator==(const Settings&) const = default;
  };
  using Task = FunctionRef<void(std::int64_t index, int thread)>;

  explicit ThreadPool(Settings settings);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return settings_.threads; }

  /// Calls `task` for each index below `count`; the caller is thread 0. Rethrows a task's exception.
  /// While the workers serve another caller, this one works alone rather than wait.
  /// Tasks run under the caller's memory cap and handling of denormals.
  void run(std::int64_t count, Task task);

  /// Says that no job is expected soon. Until the next, the workers share one short allowance for spinning,
  /// so that the idle cost of a run does not grow with their number.
  void rest();

 private:
  class Crew;
  Crew* crew_of_this_process();

  Settings settings_;
  std::atomic<Crew*> crew_{nullptr};
};

}  // namespace sardonyx
