#pragma once

#include <memory>
#include <vector>

#include "runtime/profiler.h"
#include "session/config/budget.h"
#include "session/load/compiled_model.h"
#include "session/plan/provider_plan.h"

namespace sardonyx {

/// A model compiled for one chain of providers, with the buffers that its runs take. A session has one, and
/// gets another whenever it must load its model again.
class Executable {
 public:
  /// This and `run` throw `ProviderFailure` if a provider fails, and `run` may throw `ChangedWeights`.
  Executable(const ModelFile& source, const ProviderPlan& plan, Budget budget);
  ~Executable();

  const CompiledModel& compiled() const { return *compiled_; }
  const Budget& budget() const { return budget_; }
  const std::vector<ProviderChoice>& providers() const { return providers_.choices(); }
  bool is_cpu_alone() const { return providers_.is_cpu_alone(); }
  const Explanation& explanation() const { return explanation_; }

  /// As `Session::run_request`.
  std::vector<Value> run(const Request& request, const RunOptions& options = {},
                         Profiler* profiler = nullptr);
  void release_memory();

 private:
  struct RunState;
  class IdleStates;

  Executable(const ModelFile& source, const ProviderPlan& plan, Budget budget, const Options& options);

  void set_input(RunState& state, size_t position, const Value& given) const;
  std::vector<Value> run(std::unique_ptr<RunState> state, const Request& request, StopSignal* stop,
                         Profiler* profiler);
  std::vector<Value> run_under_cap(const Request& request, StopSignal* stop, Profiler* profiler);

  // Each is destroyed before what it points into.
  Budget budget_;
  bool flush_denormals_;
  ProviderChain providers_;
  std::shared_ptr<const CompiledModel> compiled_;
  Explanation explanation_;
  std::unique_ptr<IdleStates> idle_;
};

}  // namespace sardonyx
