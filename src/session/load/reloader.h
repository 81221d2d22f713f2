#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/runner.h"
#include "session/run/executable.h"

namespace sardonyx {

/// Loads a session's model again: for another provider, for shapes that break an assumption, in place of a
/// damaged entry of the cache, or to explain an error. What it loads lasts as long as it does, since runs and
/// the profiler may still point there.
class Reloader {
 public:
  /// Keeps no copy of a large model in memory, unless a provider may fail.
  Reloader(const ModelFile& source, const FileIdentities& files, ProviderPlan plan, Executable& first);

  Executable& current() const { return *current_.load(std::memory_order_acquire); }
  int fallback_count() const { return fallback_count_; }

  /// Replaces the executable that failed, unless another run has. If it throws, nothing has changed.
  void fall_back(Executable& failed, const ProviderFailure& failure, RunFallback allowed);

  /// Likewise for one whose mapped weights cannot be relied on.
  void leave_cache(Executable& mapped);

  /// One that assumes nothing, for a request that has broken an assumption of the current one.
  Executable& unassuming(const BrokenAssumption& broken, const Request& request);

  /// As `find_misfit`; nothing if the model cannot be read again. Recent answers are remembered, since a
  /// caller that sends bad inputs tends to go on.
  std::optional<std::string> misfit_of(const Request& request);

  void release_memory();

 private:
  std::unique_ptr<Executable> load(ProviderPlan& plan) const;

  std::mutex mutex_;
  ProviderPlan plan_;
  std::optional<ModelFile> source_;
  /// By `misfit_key`.
  std::map<std::string, std::optional<std::string>> misfits_;
  std::vector<std::unique_ptr<Executable>> loaded_;
  std::atomic<Executable*> current_;
  std::atomic<Executable*> unassuming_ = nullptr;
  std::atomic<int> fallback_count_ = 0;
};

}  // namespace sardonyx
