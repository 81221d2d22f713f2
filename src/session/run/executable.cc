#include "session/run/executable.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/float_mode.h"
#include "optimize/optimizer.h"
#include "runtime/runner.h"
#include "session/config/config.h"
#include "session/run/results.h"
#include "session/run/run_stopper.h"
#include "tensor/device_queues.h"
#include "tensor/growing_cache.h"
#include "tensor/values.h"

namespace sardonyx {

/// What one concurrent call of `run` needs for itself.
struct Executable::RunState {
  RunState(const Program& program, ThreadPool* pool) : context(pool), runner(program, linked_context()) {}
  RunState(const RunState&) = delete;
  RunState& operator=(const RunState&) = delete;
  ~RunState() { devices.abandon(); }

  RunContext& linked_context() {
    context.devices = &devices;
    return context;
  }

  RunContext context;
  DeviceQueues devices{context.workspace};
  Runner runner;
};

/// States between runs. There is no lock, so none can be inherited through fork.
class Executable::IdleStates {
 public:
  IdleStates() = default;
  IdleStates(const IdleStates&) = delete;
  IdleStates& operator=(const IdleStates&) = delete;
  ~IdleStates() { clear(); }

  std::unique_ptr<RunState> take() {
    for (std::atomic<RunState*>& place : places_) {
      if (place.load(std::memory_order_relaxed) == nullptr) continue;
      if (RunState* state = place.exchange(nullptr)) return std::unique_ptr<RunState>(state);
    }
    return nullptr;
  }

  void put(std::unique_ptr<RunState> state) {
    for (std::atomic<RunState*>& place : places_) {
      state.reset(place.exchange(state.release()));
      if (!state) return;
    }
  }

  void clear() {
    for (std::atomic<RunState*>& place : places_) delete place.exchange(nullptr);
  }

 private:
  std::array<std::atomic<RunState*>, 256> places_{};
};

Executable::Executable(const ModelFile& source, const ProviderPlan& plan, Budget budget)
    : Executable(source, plan, std::move(budget), plan.options()) {}

Executable::Executable(const ModelFile& source, const ProviderPlan& plan, Budget budget,
                       const Options& options)
    : budget_(std::move(budget)),
      flush_denormals_(config_flag(options, keys::kFlushDenormals)),
      providers_(plan.links(), options, log_of(options)),
      idle_(std::make_unique<IdleStates>()) {
  const MemoryCapScope capped(budget_.cap);
  compiled_ = compile_or_share(source, options, providers_, *budget_.pool);
  explanation_ = {plan.notes(), plan.entries(), &compiled_->placement};
  const Log log = log_of(options);
  for (const std::string& fallback : compiled_->placement.fallbacks) log.warning("{}", fallback);
  if (config_flag(options, keys::kGrowCaches) && std::ranges::count(compiled_->growing_inputs, true) == 0) {
    log.warning(
        "{} is set, but this model has no cache that can grow in place, so its caches are copied on every "
        "run. docs/users/outputs.md says which can.",
        keys::kGrowCaches.name);
  }
  const auto clears_padding = [](const RewriteNote& note) { return note.rule == kPaddingRewrite; };
  if (config_flag(options, keys::kSkipPadding) && std::ranges::none_of(compiled_->rewrites, clears_padding)) {
    log.warning(
        "{} is set, but no output of this session becomes zeros at padding. docs/users/padding.md says which "
        "do.",
        keys::kSkipPadding.name);
  }
}

Executable::~Executable() = default;

void Executable::release_memory() { idle_->clear(); }

void Executable::set_input(RunState& state, size_t position, const Value& given) const {
  Value scalar;
  const Value& value = compiled_->interface.accept(position, given, scalar);
  const bool grows = compiled_->growing_inputs[position] && is_growing_cache(value.tensor());
  if (grows || is_plain(value) || is_on_device(value)) return state.runner.set_input(position, value);
  Value dense = value;
  make_independent(dense);
  state.runner.set_input(position, dense);
}

/// If the run fails, its state is dropped, and with it every buffer and half-made binding.
std::vector<Value> Executable::run(std::unique_ptr<RunState> state, const Request& request, StopSignal* stop,
                                   Profiler* profiler) {
  if (!state) {
    state = std::make_unique<RunState>(*compiled_->program, budget_.pool.get());
    providers_.add_queues(state->devices, state->context.workspace);
  }
  state->context.workspace.set_stop_signal(stop);
  state->context.profiler = profiler;
  const Profiler::Time start = profiler != nullptr ? Profiler::now() : Profiler::Time();
  Runner& runner = state->runner;
  DeviceQueues& devices = state->devices;
  if (!devices.empty()) devices.start_run();
  for (size_t i = 0; i < request.inputs.size(); ++i) set_input(*state, i, request.inputs[i]);
  runner.select_outputs(request.outputs);
  offer_destinations(request, *compiled_->program, runner);
  const WeightWatch weights(compiled_->mapped.get());
  try {
    runner.run();
  } catch (const Error&) {
    weights.check();
    throw;
  }
  // A result may be copied from the weights only now. But once it has overwritten an input, no run can
  // follow.
  const bool may_overwrite =
      std::ranges::any_of(request.outputs, [](auto& each) { return each.destination.has_value(); });
  if (may_overwrite) weights.check();
  std::vector<Value> outputs = take_results(request, compiled_->interface, runner, state->context);
  if (!may_overwrite) weights.check();
  state->context.results.end_run();
  CopiedBytes copied;
  if (!devices.empty()) {
    copied = devices.end_run();
    budget_.copied->to_devices += copied.to_devices;
    budget_.copied->to_host += copied.to_host;
  }
  if (profiler != nullptr) profiler->record_phase("model_run", start, copied);
  idle_->put(std::move(state));
  return outputs;
}

/// Buffers kept from earlier runs must not fail one that would fit without them.
std::vector<Value> Executable::run_under_cap(const Request& request, StopSignal* stop, Profiler* profiler) {
  const MemoryCapScope capped(budget_.cap);
  if (std::unique_ptr<RunState> state = idle_->take()) {
    try {
      return run(std::move(state), request, stop, profiler);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kRuntime) throw;
      idle_->clear();
    }
  }
  return run(nullptr, request, stop, profiler);
}

std::vector<Value> Executable::run(const Request& request, const RunOptions& options, Profiler* profiler) {
  const ThreadPool::Call call(*budget_.pool);
  const FloatModeScope mode(flush_denormals_);
  RunStopper stopper(options);
  StopSignal* stop = stopper.is_needed() ? &stopper : nullptr;
  if (stop != nullptr) stopper.check(true);
  std::vector<Value> outputs;
  providers_.blaming_devices("failed in a run", [&] {
    outputs =
        budget_.cap ? run_under_cap(request, stop, profiler) : run(idle_->take(), request, stop, profiler);
  });
  return outputs;
}

}  // namespace sardonyx
