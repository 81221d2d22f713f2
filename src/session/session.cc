#include "sardonyx/session.h"

#include <array>
#include <atomic>
#include <ctime>
#include <new>

#include "base/float_mode.h"
#include "base/os/atomic_file.h"
#include "base/os/clock.h"
#include "base/os/text.h"
#include "session/config/config.h"
#include "session/config/names.h"
#include "session/config/overrides.h"
#include "session/load/reloader.h"
#include "session/load/saving.h"
#include "session/plan/fastest.h"
#include "session/run/run_queue.h"
#include "session/session_access.h"

namespace sardonyx {
namespace {

/// Keeps the caller's floating-point state apart, and turns the standard library's ways of running out of
/// memory into ours.
template <class Body>
auto inside_engine(const Body& body) {
  const FloatModeScope mode(false);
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

FileIdentities files_of(const ModelFile& source, const Options& options, const CompiledModel& compiled) {
  FileIdentities files;
  if (const auto& file = source.file(); file && file->identity())
    files[std::filesystem::absolute(source.path())] = *file->identity();
  for (const onnx::DataFile& file : compiled.data_files) {
    const std::filesystem::path folder =
        source.file() ? source.path().parent_path() : to_path(*config_entry(options, keys::kDataFolder.name));
    files[std::filesystem::absolute(folder / to_path(file.location).lexically_normal())] = file.identity;
  }
  return files;
}

std::unique_ptr<Executable> load_first(const ModelFile& source, ProviderPlan& plan) {
  // The budget may come from the registration of a provider, so it is settled with the providers.
  const auto load = [&] { return std::make_unique<Executable>(source, plan, Budget(plan.options())); };
  try {
    return load_by_plan(plan, load);
  } catch (const Error& error) {
    // The fault may lie in a shape that a custom operator announces.
    if (error.code() != ErrorCode::kInvalidGraph || !plan.asked().custom_operators) throw;
  }
  plan.assume_nothing();
  return load_by_plan(plan, load);
}

}  // namespace

struct Session::State {
  State(const ModelSource& source, const Options& options)
      : profile_prefix(options.profile_prefix.value_or("")), profiling(options.profile_prefix.has_value()) {
    const Profiler::Time start = Profiler::now();
    for (const auto& [name, tensor] : options.initializers)
      require(tensor.space().is_host(), "The initializer '{}' lies on a device. Give a copy_to({{}}) of it.",
              name);
    const ModelFile opened(source);
    ProviderPlan plan(opened, options);
    const std::optional<onnx::SaveSettings> saving = save_settings(plan.options());
    if (plan.wants_fastest()) choose_fastest(plan, opened);
    first = load_first(opened, plan);
    files = files_of(opened, plan.options(), first->compiled());
    if (saving) files = save_model(opened, plan.options(), *saving, interface(), files);
    warn_of_unknown_names(plan.options(), log_of(options));
    reloader.emplace(opened, files, std::move(plan), *first);
    if (profiling) profiler.record_phase("session_initialization", start);
  }

  const Interface& interface() const { return first->compiled().interface; }
  Executable& current() const { return reloader->current(); }

  std::vector<MemorySpace> spaces_of(std::vector<int> Program::* cells) const {
    const Program& program = *current().compiled().program;
    return transformed(program.*cells, [&](int cell) {
      return program.cells[cell].space != kAnywhere ? program.cells[cell].space : MemorySpace();
    });
  }

  std::vector<Value> run_on(Executable& executable, const Request& request, const RunOptions& options) {
    Profiler* recorder = profiling ? &profiler : nullptr;
    try {
      return executable.run(request, options, recorder);
    } catch (const BrokenAssumption& broken) {
      return reloader->unassuming(broken, request).run(request, options, recorder);
    }
  }

  std::vector<Value> run(const Request& request, const RunOptions& options) {
    constexpr int kMostChanges = 3;
    for (int changes = 0;;) {
      Executable& executable = current();
      try {
        return run_on(executable, request, options);
      } catch (const ProviderFailure& failure) {
        reloader->fall_back(executable, failure, allows_fallback);
      } catch (const ChangedWeights&) {
        if (!executable.compiled().mapped->sound_state() || ++changes >= kMostChanges)
          reloader->leave_cache(executable);
      } catch (const StepError& error) {
        if (error.code() != ErrorCode::kInvalidArgument) throw;
        // Where the step says the same, it also names the control flow around it.
        const std::optional<std::string> misfit = reloader->misfit_of(request);
        if (!misfit || std::string_view(error.what()).ends_with(*misfit)) throw;
        fail(error.code(), "{}", *misfit);
      }
    }
  }

  std::string profile_prefix;
  std::atomic<bool> profiling;
  Profiler profiler;
  std::unique_ptr<Executable> first;
  FileIdentities files;
  std::optional<Reloader> reloader;
  std::atomic<RunFallback> allows_fallback = RunFallback::kIfListed;
  std::shared_ptr<RunQueue> async_runs = std::make_shared<RunQueue>();
};

Session::Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

Session::Session(const std::filesystem::path& model, const Options& options)
    : Session(SessionAccess::open(model, options)) {}

Session Session::from_bytes(std::span<const std::byte> model, const Options& options) {
  return SessionAccess::open(model, options);
}

const std::vector<ValueInfo>& Session::inputs() const { return state_->interface().inputs; }
const std::vector<ValueInfo>& Session::overridable_initializers() const {
  return state_->interface().overridable_initializers;
}
const std::vector<ValueInfo>& Session::outputs() const { return state_->interface().outputs; }
const Metadata& Session::metadata() const { return state_->first->compiled().metadata; }
int Session::threads() const { return state_->first->budget().pool->threads(); }
size_t Session::input_position(std::string_view name) const {
  return state_->interface().input_position(name);
}
size_t Session::output_position(std::string_view name) const {
  return state_->interface().output_position(name);
}

const std::vector<ProviderChoice>& Session::providers() const { return state_->current().providers(); }
const std::vector<NodePlacement>& Session::placement() const {
  return state_->current().compiled().placement.nodes;
}
std::vector<MemorySpace> Session::input_spaces() const { return state_->spaces_of(&Program::inputs); }
std::vector<MemorySpace> Session::output_spaces() const { return state_->spaces_of(&Program::outputs); }
CopiedBytes Session::copied_bytes() const {
  const CopyMeter& meter = *state_->first->budget().copied;
  return {meter.to_devices, meter.to_host};
}
void Session::set_run_fallback(bool allowed) const {
  state_->allows_fallback = allowed ? RunFallback::kAlways : RunFallback::kNever;
}
int Session::fallback_count() const { return state_->reloader->fallback_count(); }
void Session::release_memory() const { state_->reloader->release_memory(); }

Request Session::request(const std::vector<NamedValue>& inputs,
                         const std::vector<std::string>& output_names) const {
  Request request{std::vector<Value>(state_->interface().input_count())};
  for (const auto& [name, value] : inputs) {
    Value& input = request.inputs[input_position(name)];
    require(input.kind() == Value::Kind::kNone, "The input '{}' is given twice.", name);
    input = value;
  }
  request.outputs =
      transformed(output_names, [&](auto& name) { return Request::Output{output_position(name)}; });
  return request;
}

std::vector<Value> Session::run(const std::vector<NamedValue>& inputs,
                                const std::vector<std::string>& output_names,
                                const RunOptions& options) const {
  return run_request(request(inputs, output_names), options);
}

std::vector<Value> Session::run_request(const Request& request, const RunOptions& options) const {
  const Interface& interface = state_->interface();
  require(request.inputs.size() == interface.input_count(), "The model takes {} inputs, but {} were given.",
          interface.input_count(), request.inputs.size());
  for (const Request::Output& output : request.outputs) {
    require(output.position < interface.outputs.size(), "The model has {} outputs, and none at position {}.",
            interface.outputs.size(), output.position);
  }
  std::vector<Value> outputs = inside_engine([&] { return state_->run(request, options); });
  if (options.release_memory) release_memory();
  return outputs;
}

void Session::run_async(Request request, RunOptions options, Callback done) const {
  require(done != nullptr, "An asynchronous run needs a callback.");
  auto job = [session = std::optional(*this), request = std::move(request), options = std::move(options),
              done = std::move(done)]() mutable {
    std::vector<Value> outputs;
    std::exception_ptr error;
    try {
      outputs = session->run_request(request, options);
    } catch (...) {
      error = std::current_exception();
    }
    // Once it has been called back, the program may release everything, and expects it gone then.
    session.reset();
    request = {};
    done(std::move(outputs), error);
  };
  state_->async_runs->submit(std::move(job), threads());
}

std::filesystem::path Session::end_profiling() const {
  if (!state_->profiling.exchange(false)) return {};
  std::filesystem::path path = to_path(trace_file_name(state_->profile_prefix));
  AtomicFile file(path);
  file.write(state_->profiler.trace());
  file.commit();
  return path;
}

Session SessionAccess::open(const ModelSource& source, const Options& options) {
  return Session(inside_engine([&] {
#ifdef SARDONYX_HIDE_INTERNALS  // `sardonyx exec` never loads such a build.
    return std::make_shared<Session::State>(source, options);
#else
    return std::make_shared<Session::State>(source, with_overrides(options, source));
#endif
  }));
}

const FileIdentities& SessionAccess::files(const Session& session) { return session.state_->files; }
const Explanation& SessionAccess::explanation(const Session& session) {
  return session.state_->current().explanation();
}
const std::vector<RewriteNote>& SessionAccess::rewrites(const Session& session) {
  return session.state_->current().compiled().rewrites;
}

std::vector<StepProfile> SessionAccess::step_profiles(const Session& session) {
  std::vector<StepProfile> profiles;
  for (const Profiler::Total& total : session.state_->profiler.totals()) {
    profiles.push_back({total.step->name, std::string(total.step->op->name), total.shapes, total.calls,
                        total.seconds, total.flops, total.bytes});
  }
  return profiles;
}

std::optional<std::string> SessionAccess::end_trace(const Session& session) {
  if (!session.state_->profiling.exchange(false)) return std::nullopt;
  return session.state_->profiler.trace();
}

std::string_view version() { return SARDONYX_VERSION; }

void set_log_level(LogLevel level) { Log::set_process_level(level); }

}  // namespace sardonyx
