#include "session/loaded_model.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <ctime>
#include <new>

#include "base/files.h"
#include "base/float_mode.h"
#include "base/memory_cap.h"
#include "runtime/profiler.h"
#include "runtime/runner.h"
#include "session/compiled_model.h"
#include "session/config.h"
#include "session/run_stopper.h"
#include "session/threads.h"
#include "tensor/growing_cache.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

/// What one concurrent call of `run` needs for itself.
struct Caller {
  Caller(const Program& program, ThreadPool* pool) : context(pool), runner(program, context) {}

  RunContext context;
  Runner runner;
};

/// Callers between runs. There is no lock, so none can be inherited through fork.
class IdleCallers {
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

/// Turns the standard library's ways of running out of memory into ours.
template <class Body>
auto reporting_exhaustion(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::kRuntime, "Failed to allocate memory. Use smaller inputs or free memory.");
  } catch (const std::length_error&) {
    fail(ErrorCode::kRuntime, "Failed to allocate memory: a size is too large.");
  }
}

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

std::string trace_file_name(const std::string& prefix) {
  const auto now = std::chrono::system_clock::now();
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y-%m-%d_%H-%M-%S", &local);
  return format("{}_{}_{:03}.json", prefix, stamp.data(),
                now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

}  // namespace

struct LoadedModel::State {
  State(const ModelSource& source, const Options& options)
      : pool(thread_pool_for(options)),
        cap(memory_cap_for(options)),
        providers(options.providers, log_of(options)),
        flush_denormals(config_flag(options, keys::kFlushDenormals, false)),
        profile_prefix(options.profile_prefix.value_or("")),
        profiling(options.profile_prefix.has_value()) {
    const Profiler::Time start = Profiler::now();
    const MemoryCapScope capped(cap);
    compiled = compile_or_share(source, options, providers);
    if (config_flag(options, keys::kGrowCaches, false) &&
        std::ranges::count(compiled->growing_inputs, true) == 0) {
      log_of(options).warning(
          "{} is set, but this model has no cache that can grow in place, so its caches are copied on "
          "every "
          "run. docs/decoding.md says which can.",
          keys::kGrowCaches);
    }
    if (profiling) profiler.record_phase("session_initialization", start);
  }

  void set_input(Runner& runner, size_t position, const Value& given) const {
    const Value& value = compiled->interface.accept(position, given);
    if (!holds_growing_cache(value) || compiled->growing_inputs[position])
      return runner.set_input(position, value);
    Value dense = value;
    make_independent(dense);
    runner.set_input(position, dense);
  }

  std::vector<Value> run(Caller& caller, std::span<const Value> inputs) const {
    Runner& runner = caller.runner;
    for (size_t i = 0; i < inputs.size(); ++i) set_input(runner, i, inputs[i]);
    runner.run();
    std::vector<Value> outputs;
    outputs.reserve(runner.output_count());
    for (size_t i = 0; i < runner.output_count(); ++i) outputs.push_back(runner.output(i));
    runner.release();
    for (Value& output : outputs) {
      if (!holds_growing_cache(output)) make_independent(output);
    }
    caller.context.results.end_run();
    return outputs;
  }

  /// If the run fails, its caller is dropped, and with it every buffer and half-made binding.
  std::vector<Value> run(std::unique_ptr<Caller> caller, std::span<const Value> inputs, StopSignal* stop) {
    if (!caller) caller = std::make_unique<Caller>(*compiled->program, pool.get());
    caller->context.workspace.set_stop_signal(stop);
    Profiler* recorder = caller->context.profiler = profiling ? &profiler : nullptr;
    const Profiler::Time start = recorder != nullptr ? Profiler::now() : Profiler::Time();
    std::vector<Value> outputs = run(*caller, inputs);
    if (recorder != nullptr) recorder->record_phase("model_run", start);
    idle.put(std::move(caller));
    pool->rest();
    return outputs;
  }

  /// Buffers kept from earlier runs must not fail one that would fit without them.
  std::vector<Value> run_under_cap(std::span<const Value> inputs, StopSignal* stop) {
    const MemoryCapScope capped(cap);
    if (std::unique_ptr<Caller> caller = idle.take()) {
      try {
        return run(std::move(caller), inputs, stop);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kRuntime) throw;
        idle.clear();
      }
    }
    return run(nullptr, inputs, stop);
  }

  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<MemoryCap> cap;
  ProviderChain providers;
  bool flush_denormals;
  std::string profile_prefix;
  std::atomic<bool> profiling;
  Profiler profiler;
  std::shared_ptr<const CompiledModel> compiled;
  IdleCallers idle;
};

LoadedModel::LoadedModel(const ModelSource& source, const Options& options)
    : state_(reporting_exhaustion([&] { return std::make_unique<State>(source, options); })) {}

LoadedModel::~LoadedModel() = default;

const std::vector<ValueInfo>& LoadedModel::inputs() const { return state_->compiled->interface.inputs; }
const std::vector<ValueInfo>& LoadedModel::overridable_initializers() const {
  return state_->compiled->interface.overridable_initializers;
}
const std::vector<ValueInfo>& LoadedModel::outputs() const { return state_->compiled->interface.outputs; }
const Metadata& LoadedModel::metadata() const { return state_->compiled->metadata; }
const std::vector<ProviderChoice>& LoadedModel::providers() const { return state_->providers.choices(); }
const std::vector<RewriteNote>& LoadedModel::rewrites() const { return state_->compiled->rewrites; }
int LoadedModel::threads() const { return state_->pool->threads(); }
size_t LoadedModel::input_position(std::string_view name) const {
  return state_->compiled->interface.input_position(name);
}
size_t LoadedModel::output_position(std::string_view name) const {
  return state_->compiled->interface.output_position(name);
}
void LoadedModel::release_memory() const { state_->idle.clear(); }

std::vector<Value> LoadedModel::run(std::span<const Value> inputs, const RunOptions& options,
                                    const std::function<void()>& poll) const {
  State& state = *state_;
  require(inputs.size() == state.compiled->interface.input_count(),
          "The model takes {} inputs, but {} were given.", state.compiled->interface.input_count(),
          inputs.size());
  return reporting_exhaustion([&] {
    const FloatModeScope mode(state.flush_denormals);
    RunStopper stopper(options, poll);
    StopSignal* stop = stopper.is_needed() ? &stopper : nullptr;
    if (stop != nullptr) stopper.check(true);
    return state.cap ? state.run_under_cap(inputs, stop) : state.run(state.idle.take(), inputs, stop);
  });
}

std::vector<StepProfile> LoadedModel::step_profiles() const {
  std::vector<StepProfile> profiles;
  for (const Profiler::Total& total : state_->profiler.totals()) {
    profiles.push_back({total.step->name, std::string(total.step->op->name), total.shapes, total.calls,
                        total.seconds, total.flops, total.bytes});
  }
  return profiles;
}

std::filesystem::path LoadedModel::end_profiling() const {
  if (!state_->profiling.exchange(false)) return {};
  std::filesystem::path path = trace_file_name(state_->profile_prefix);
  AtomicFile file(path);
  file.write(state_->profiler.trace());
  file.commit();
  return path;
}

}  // namespace sardonyx
