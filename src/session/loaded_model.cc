#include "session/loaded_model.h"

#include <array>
#include <atomic>
#include <ctime>
#include <new>

#include "base/files.h"
#include "base/float_mode.h"
#include "runtime/profiler.h"
#include "runtime/runner.h"
#include "session/config.h"
#include "session/interface.h"
#include "session/pipeline.h"
#include "session/run_stopper.h"
#include "session/threads.h"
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
        providers(options.providers, Log(options.log_level)),
        flush_denormals(config_flag(options, keys::kFlushDenormals, false)),
        profile_prefix(options.profile_prefix.value_or("")),
        profiling(options.profile_prefix.has_value()) {
    const Profiler::Time start = Profiler::now();
    Pipeline pipeline(source, options, providers);
    interface.emplace(pipeline.model());
    metadata = pipeline.model().metadata;
    for (Optimizer::Note& note : pipeline.rewrites()) {
      rewrites.push_back({std::string(note.rule), std::move(note.node), std::move(note.declined_because)});
    }
    program = pipeline.compile();
    if (profiling) profiler.record_phase("session_initialization", start);
  }

  std::vector<Value> run(Caller& caller, std::span<const Value> inputs) const {
    Runner& runner = caller.runner;
    for (size_t i = 0; i < inputs.size(); ++i) runner.set_input(i, interface->accept(i, inputs[i]));
    runner.run();
    std::vector<Value> outputs;
    outputs.reserve(runner.output_count());
    for (size_t i = 0; i < runner.output_count(); ++i) outputs.push_back(runner.output(i));
    runner.release();
    for (Value& output : outputs) make_independent(output);
    caller.context.results.end_run();
    return outputs;
  }

  std::shared_ptr<ThreadPool> pool;
  ProviderChain providers;
  bool flush_denormals;
  std::string profile_prefix;
  std::atomic<bool> profiling;
  Profiler profiler;
  std::optional<Interface> interface;
  Metadata metadata;
  std::vector<RewriteNote> rewrites;
  std::shared_ptr<const Program> program;
  IdleCallers idle;
};

LoadedModel::LoadedModel(const ModelSource& source, const Options& options)
    : state_(reporting_exhaustion([&] { return std::make_unique<State>(source, options); })) {}

LoadedModel::~LoadedModel() = default;

const std::vector<ValueInfo>& LoadedModel::inputs() const { return state_->interface->inputs; }
const std::vector<ValueInfo>& LoadedModel::overridable_initializers() const {
  return state_->interface->overridable_initializers;
}
const std::vector<ValueInfo>& LoadedModel::outputs() const { return state_->interface->outputs; }
const Metadata& LoadedModel::metadata() const { return state_->metadata; }
const std::vector<ProviderChoice>& LoadedModel::providers() const { return state_->providers.choices(); }
const std::vector<RewriteNote>& LoadedModel::rewrites() const { return state_->rewrites; }
int LoadedModel::threads() const { return state_->pool->threads(); }
size_t LoadedModel::input_position(std::string_view name) const {
  return state_->interface->input_position(name);
}
size_t LoadedModel::output_position(std::string_view name) const {
  return state_->interface->output_position(name);
}
void LoadedModel::release_memory() const { state_->idle.clear(); }

std::vector<Value> LoadedModel::run(std::span<const Value> inputs, const RunOptions& options,
                                    const std::function<void()>& poll) const {
  State& state = *state_;
  require(inputs.size() == state.interface->input_count(), "The model takes {} inputs, but {} were given.",
          state.interface->input_count(), inputs.size());
  return reporting_exhaustion([&] {
    const FloatModeScope mode(state.flush_denormals);
    RunStopper stopper(options, poll);
    if (stopper.is_needed()) stopper.check(true);
    // If the run fails, its caller is dropped, and with it every buffer and half-made binding.
    std::unique_ptr<Caller> caller = state.idle.take();
    if (!caller) caller = std::make_unique<Caller>(*state.program, state.pool.get());
    caller->context.workspace.set_stop_signal(stopper.is_needed() ? &stopper : nullptr);
    Profiler* profiler = caller->context.profiler = state.profiling ? &state.profiler : nullptr;
    const Profiler::Time start = profiler != nullptr ? Profiler::now() : Profiler::Time();
    std::vector<Value> outputs = state.run(*caller, inputs);
    if (profiler != nullptr) profiler->record_phase("model_run", start);
    state.idle.put(std::move(caller));
    return outputs;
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
