#include "session/loaded_model.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <mutex>
#include <new>

#include "base/os/atomic_file.h"
#include "base/os/clock.h"
#include "runtime/runner.h"
#include "session/config.h"
#include "session/config_names.h"
#include "session/deployment.h"
#include "session/fastest.h"
#include "session/misfits.h"
#include "session/retained_source.h"
#include "session/saving.h"

namespace sardonyx {
namespace {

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
  const std::tm local = os::local_time(now);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y-%m-%d_%H-%M-%S", &local);
  return format("{}_{}_{:03}.json", prefix, stamp.data(),
                now.time_since_epoch() / std::chrono::milliseconds(1) % 1000);
}

std::unique_ptr<Deployment> deploy(const OpenedSource& source, ProviderPlan& plan) {
  return load_by_plan(plan, [&] { return std::make_unique<Deployment>(source, plan); });
}

FileIdentities files_of(const OpenedSource& source, const Options& options, const CompiledModel& compiled) {
  FileIdentities files;
  if (const auto& file = source.file(); file && file->identity())
    files[std::filesystem::absolute(source.path())] = *file->identity();
  for (const onnx::DataFile& file : compiled.data_files) {
    const std::filesystem::path folder =
        source.file() ? source.path().parent_path()
                      : std::filesystem::path(*config_entry(options, keys::kDataFolder));
    files[std::filesystem::absolute(folder / std::filesystem::path(file.location).lexically_normal())] =
        file.identity;
  }
  return files;
}

/// What a session keeps to load its model again: for another provider, for other shapes, or to explain an
/// error.
struct Retreat {
  Retreat(const OpenedSource& opened, const FileIdentities& files, ProviderPlan first)
      : plan(std::move(first)), source(opened, files, plan.asked()) {}

  ProviderPlan present_plan() {
    const std::scoped_lock lock(mutex);
    return plan;
  }

  std::mutex mutex;
  ProviderPlan plan;
  RetainedSource source;
  /// None ends before the session, since runs and the profiler may still point into it.
  std::vector<std::unique_ptr<Deployment>> later;
  /// The one among them for runs that break an assumption of the current one.
  std::atomic<Deployment*> unassuming = nullptr;
};

}  // namespace

struct LoadedModel::State {
  State(const ModelSource& source, const Options& options)
      : profile_prefix(options.profile_prefix.value_or("")), profiling(options.profile_prefix.has_value()) {
    const Profiler::Time start = Profiler::now();
    const OpenedSource opened(source);
    ProviderPlan plan(opened, options);
    const std::optional<onnx::SaveSettings> saving = save_settings(plan.options());
    if (plan.wants_fastest()) choose_fastest(plan, opened);
    first = deploy(opened, plan);
    current = first.get();
    files = files_of(opened, plan.options(), first->compiled());
    if (saving) files = save_model(opened, plan.options(), *saving, interface(), files);
    warn_of_unknown_names(plan.options(), log_of(options));
    constexpr size_t kLargestSpareCopy = size_t{4} << 20;
    if (!first->is_cpu_alone() || RetainedSource::bytes_to_copy(opened, options) <= kLargestSpareCopy)
      retreat = std::make_unique<Retreat>(opened, files, std::move(plan));
    if (profiling) profiler.record_phase("session_initialization", start);
  }

  Deployment& now() const { return *current.load(std::memory_order_acquire); }
  const Interface& interface() const { return first->compiled().interface; }

  std::unique_ptr<Deployment> deploy_again(ProviderPlan& plan) const {
    std::unique_ptr<Deployment> next = deploy(retreat->source.reopen(), plan);
    retreat->source.require_unchanged();
    return next;
  }

  /// For a run that has broken an assumption. The deployment is kept only if the run turns out to be valid.
  std::vector<Value> run_unassuming(const BrokenAssumption& broken,
                                    FunctionRef<std::vector<Value>(Deployment&)> run) {
    const auto fail_to_reload = [&](std::string_view cause) {
      fail(ErrorCode::kFail, "{} Loading it again for these failed: {} Or add {} to the config entry {}.",
           broken.what(), cause, kAssumingRewrite, keys::kDisabledOptimizers);
    };
    if (!retreat) fail_to_reload("the session keeps no copy of a large model. Load it from a file.");
    if (Deployment* kept = retreat->unassuming) return run(*kept);
    ProviderPlan plan = retreat->present_plan();
    plan.silence();
    plan.asked().config[std::string(keys::kDisabledOptimizers)] += format(";{}", kAssumingRewrite);
    std::unique_ptr<Deployment> deployment;
    try {
      deployment = deploy_again(plan);
    } catch (const Error& error) {
      fail_to_reload(error.what());
    }
    std::vector<Value> outputs = run(*deployment);
    const std::scoped_lock lock(retreat->mutex);
    if (retreat->unassuming == nullptr)
      retreat->unassuming = retreat->later.emplace_back(std::move(deployment)).get();
    return outputs;
  }

  /// Nothing if the model cannot be read again, or its shapes are not at fault.
  std::optional<std::string> misfit_of(std::span<const Value> inputs) const {
    if (!retreat) return std::nullopt;
    try {
      return find_misfit(retreat->source.reopen(), retreat->present_plan().options(), inputs);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::vector<Value> run(Deployment& deployment, std::span<const Value> inputs, const RunOptions& options,
                         const std::function<void()>& poll) {
    try {
      try {
        return deployment.run(inputs, options, poll, profiling ? &profiler : nullptr);
      } catch (const BrokenAssumption& broken) {
        return run_unassuming(broken,
                              [&](Deployment& other) { return other.run(inputs, options, poll, nullptr); });
      }
    } catch (const StepError& error) {
      if (error.code() != ErrorCode::kInvalidArgument) throw;
      // Where the step says the same, it also names the control flow around it.
      const std::optional<std::string> misfit = misfit_of(inputs);
      if (!misfit || std::string_view(error.what()).ends_with(*misfit)) throw;
      fail(error.code(), "{}", *misfit);
    }
  }

  /// Replaces the deployment that failed, unless another run has. If it throws, the session stays as it was.
  void fall_back(Deployment& failed, const ProviderFailure& failure) {
    const std::scoped_lock lock(retreat->mutex);
    if (&now() != &failed) return;
    ProviderPlan plan = retreat->plan;
    plan.give_up_in_run(failure, allows_fallback);
    failed.release_memory();
    try {
      current = retreat->later.emplace_back(deploy_again(plan)).get();
      retreat->unassuming = nullptr;
    } catch (const Error& error) {
      fail(ErrorCode::kProviderFailure, "{} Falling back failed too: {}", failure.what(), error.what());
    }
    retreat->plan = std::move(plan);
    ++fallback_count;
  }

  std::string profile_prefix;
  std::atomic<bool> profiling;
  Profiler profiler;
  std::unique_ptr<Deployment> first;
  FileIdentities files;
  std::unique_ptr<Retreat> retreat;
  std::atomic<Deployment*> current = nullptr;
  std::atomic<RunFallback> allows_fallback = RunFallback::kIfListed;
  std::atomic<int> fallback_count = 0;
};

LoadedModel::LoadedModel(const ModelSource& source, const Options& options)
    : state_(reporting_exhaustion([&] { return std::make_unique<State>(source, options); })) {}

LoadedModel::~LoadedModel() = default;

const std::vector<ValueInfo>& LoadedModel::inputs() const { return state_->interface().inputs; }
const std::vector<ValueInfo>& LoadedModel::overridable_initializers() const {
  return state_->interface().overridable_initializers;
}
const std::vector<ValueInfo>& LoadedModel::outputs() const { return state_->interface().outputs; }
const Metadata& LoadedModel::metadata() const { return state_->first->compiled().metadata; }
const FileIdentities& LoadedModel::files() const { return state_->files; }
size_t LoadedModel::input_position(std::string_view name) const {
  return state_->interface().input_position(name);
}
size_t LoadedModel::output_position(std::string_view name) const {
  return state_->interface().output_position(name);
}

const std::vector<ProviderChoice>& LoadedModel::providers() const { return state_->now().providers(); }
const std::vector<NodePlacement>& LoadedModel::placement() const {
  return state_->now().compiled().placement.nodes;
}
const Explanation& LoadedModel::explanation() const { return state_->now().explanation(); }
const std::vector<RewriteNote>& LoadedModel::rewrites() const { return state_->now().compiled().rewrites; }
int LoadedModel::threads() const { return state_->now().threads(); }
void LoadedModel::release_memory() const { state_->now().release_memory(); }

void LoadedModel::set_run_fallback(bool allowed) const {
  state_->allows_fallback = allowed ? RunFallback::kAlways : RunFallback::kNever;
}
int LoadedModel::fallback_count() const { return state_->fallback_count; }

std::vector<Value> LoadedModel::run(std::span<const Value> inputs, const RunOptions& options,
                                    const std::function<void()>& poll) const {
  State& state = *state_;
  require(inputs.size() == state.interface().input_count(), "The model takes {} inputs, but {} were given.",
          state.interface().input_count(), inputs.size());
  return reporting_exhaustion([&] {
    for (;;) {
      Deployment& deployment = state.now();
      try {
        return state.run(deployment, inputs, options, poll);
      } catch (const ProviderFailure& failure) {
        state.fall_back(deployment, failure);
      }
    }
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
