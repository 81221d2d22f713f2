#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/memory_cap.h"
#include "base/thread_pool.h"
#include "runtime/profiler.h"
#include "session/compiled_model.h"
#include "session/provider_plan.h"

namespace sardonyx {

/// A model compiled for one chain of providers, with the threads and buffers that its runs take. A session
/// has one, and gets another whenever a run falls back.
class Deployment {
 public:
  /// This and `run` throw `ProviderFailure` if a provider fails.
  Deployment(const OpenedSource& source, const ProviderPlan& plan);
  ~Deployment();

  const CompiledModel& compiled() const { return *compiled_; }
  const std::vector<ProviderChoice>& providers() const { return providers_.choices(); }
  bool is_cpu_alone() const { return providers_.is_cpu_alone(); }
  const Explanation& explanation() const { return explanation_; }
  int threads() const { return pool_->threads(); }

  /// As `LoadedModel::run`. `profiler` may be null.
  std::vector<Value> run(std::span<const Value> inputs, const RunOptions& options,
                         const std::function<void()>& poll, Profiler* profiler);
  void release_memory();

 private:
  struct Caller;
  class IdleCallers;

  Deployment(const OpenedSource& source, const ProviderPlan& plan, const Options& options);

  void set_input(Caller& caller, size_t position, const Value& given) const;
  std::vector<Value> run(std::unique_ptr<Caller> caller, std::span<const Value> inputs, StopSignal* stop,
                         Profiler* profiler);
  std::vector<Value> run_under_cap(std::span<const Value> inputs, StopSignal* stop, Profiler* profiler);

  // Each is destroyed before what it points into.
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<MemoryCap> cap_;
  bool flush_denormals_;
  ProviderChain providers_;
  std::shared_ptr<const CompiledModel> compiled_;
  Explanation explanation_;
  std::unique_ptr<IdleCallers> idle_;
};

}  // namespace sardonyx
