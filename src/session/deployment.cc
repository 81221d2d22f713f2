#include "session/deployment.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>

#include "base/float_mode.h"
#include "runtime/runner.h"
#include "session/config.h"
#include "session/run_stopper.h"
#include "session/threads.h"
#include "tensor/growing_cache.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// Null if the session has none.
std::shared_ptr<MemoryCap> memory_cap_for(const Options& options) {
  const std::string* entry = config_entry(options, keys::kMemoryLimit);
  if (entry == nullptr) return nullptr;
  const std::string_view text = *entry;
  size_t bytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bytes);
  require(error == std::errc() && end == text.end(),
          "The config entry {} is '{}', but must be a whole number of bytes, or 0 for no limit.",
          keys::kMemoryLimit, text);
  return bytes > 0 ? std::make_shared<MemoryCap>(bytes) : nullptr;
}

}  // namespace

/// What one concurrent call of `run` needs for itself.
struct Deployment::Caller {
  Caller(const Program& program, ThreadPool* pool) : context(pool), runner(program, context) {}

  RunContext context;
  Runner runner;
};

/// Callers between runs. There is no lock, so none can be inherited through fork.
class Deployment::IdleCallers {
 public:
  IdleCallers() = default;
  IdleCallers(const IdleCallers&) = delete;
  IdleCallers& operator=(const IdleCallers&) = delete;
  ~IdleCallers() { clear(); }

  std::unique_ptr<Caller> take() {
    for (std::atomic<Caller*>& place : places_) {
      if (place.load(std::memory_order_relaxed) == nullptr) continue;
      if (Caller* caller = place.exchange(nullptr)) return std::unique_ptr<Caller>(caller);
    }
    return nullptr;
  }

  void put(std::unique_ptr<Caller> caller) {
    for (std::atomic<Caller*>& place : places_) {
      caller.reset(place.exchange(caller.release()));
      if (!caller) return;
    }
  }

  void clear() {
    for (std::atomic<Caller*>& place : places_) delete place.exchange(nullptr);
  }

 private:
  std::array<std::atomic<Caller*>, 256> places_{};
};

Deployment::Deployment(const OpenedSource& source, const ProviderPlan& plan)
    : Deployment(source, plan, plan.options()) {}

Deployment::Deployment(const OpenedSource& source, const ProviderPlan& plan, const Options& options)
    : pool_(thread_pool_for(options)),
      cap_(memory_cap_for(options)),
      flush_denormals_(config_flag(options, keys::kFlushDenormals, false)),
      providers_(plan.links(), options, log_of(options)),
      idle_(std::make_unique<IdleCallers>()) {
  const MemoryCapScope capped(cap_);
  compiled_ = compile_or_share(source, options, providers_, *pool_);
  explanation_ = {plan.notes(), plan.entries(), &compiled_->placement};
  const Log log = log_of(options);
  for (const std::string& fallback : compiled_->placement.fallbacks) log.warning("{}", fallback);
  if (config_flag(options, keys::kGrowCaches, false) &&
      std::ranges::count(compiled_->growing_inputs, true) == 0) {
    log.warning(
        "{} is set, but this model has no cache that can grow in place, so its caches are copied on every "
        "run. docs/decoding.md says which can.",
        keys::kGrowCaches);
  }
}

Deployment::~Deployment() = default;

void Deployment::release_memory() { idle_->clear(); }

void Deployment::set_input(Caller& caller, size_t position, const Value& given) const {
  Value scalar;
  const Value& value = compiled_->interface.accept(position, given, scalar);
  if (!holds_growing_cache(value) || compiled_->growing_inputs[position])
    return caller.runner.set_input(position, value);
  Value dense = value;
  make_independent(dense);
  caller.runner.set_input(position, dense);
}

/// If the run fails, its caller is dropped, and with it every buffer and half-made binding.
std::vector<Value> Deployment::run(std::unique_ptr<Caller> caller, std::span<const Value> inputs,
                                   StopSignal* stop, Profiler* profiler) {
  if (!caller) caller = std::make_unique<Caller>(*compiled_->program, pool_.get());
  caller->context.workspace.set_stop_signal(stop);
  caller->context.profiler = profiler;
  const Profiler::Time start = profiler != nullptr ? Profiler::now() : Profiler::Time();
  Runner& runner = caller->runner;
  for (size_t i = 0; i < inputs.size(); ++i) set_input(*caller, i, inputs[i]);
  runner.run();
  std::vector<Value> outputs;
  outputs.reserve(runner.output_count());
  for (size_t i = 0; i < runner.output_count(); ++i) outputs.push_back(runner.output(i));
  runner.release();
  for (Value& output : outputs) {
    if (!holds_growing_cache(output)) make_independent(output);
  }
  caller->context.results.end_run();
  if (profiler != nullptr) profiler->record_phase("model_run", start);
  idle_->put(std::move(caller));
  return outputs;
}

/// Buffers kept from earlier runs must not fail one that would fit without them.
std::vector<Value> Deployment::run_under_cap(std::span<const Value> inputs, StopSignal* stop,
                                             Profiler* profiler) {
  const MemoryCapScope capped(cap_);
  if (std::unique_ptr<Caller> caller = idle_->take()) {
    try {
      return run(std::move(caller), inputs, stop, profiler);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kRuntime) throw;
      idle_->clear();
    }
  }
  return run(nullptr, inputs, stop, profiler);
}

std::vector<Value> Deployment::run(std::span<const Value> inputs, const RunOptions& options,
                                   const std::function<void()>& poll, Profiler* profiler) {
  const ThreadPool::Call call(*pool_);
  const FloatModeScope mode(flush_denormals_);
  RunStopper stopper(options, poll);
  StopSignal* stop = stopper.is_needed() ? &stopper : nullptr;
  if (stop != nullptr) stopper.check(true);
  return cap_ ? run_under_cap(inputs, stop, profiler) : run(idle_->take(), inputs, stop, profiler);
}

}  // namespace sardonyx
