#include <optional>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/job_queue.h"
#include "c_api/session.h"
#include "c_api/status.h"
#include "c_api/value.h"

namespace sardonyx::c_api {
namespace {

using Callback = void (*)(void* state, OrtValue** outputs, size_t count, OrtStatus* status);

/// The arguments of a run, checked and copied.
struct Request {
  Request(const char* const* input_names, const OrtValue* const* values, size_t input_count,
          const char* const* wanted, size_t output_count, OrtValue** results)
      : outputs(array_of(results, output_count, "outputs").data()) {
    array_without_nulls(input_names, input_count, "input names");
    array_without_nulls(values, input_count, "inputs");
    inputs.reserve(input_count);
    for (size_t i = 0; i < input_count; ++i) inputs.push_back({input_names[i], values[i]->unpacked()});
    const std::span names = array_without_nulls(wanted, output_count, "output names");
    output_names.assign(names.begin(), names.end());
  }

  std::vector<NamedValue> inputs;
  std::vector<std::string> output_names;
  OrtValue** outputs;
};

void run_now(OrtSession& model, const OrtRunOptions* options, const char* const* input_names,
             const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
             size_t output_count, OrtValue** outputs) {
  const Request request(input_names, inputs, input_count, output_names, output_count, outputs);
  run(model.session, options, request.inputs, request.output_names, request.outputs);
}

struct AsyncRun {
  void operator()() {
    OrtStatus* status = nullptr;
    try {
      run(*session, options, request.inputs, request.output_names, request.outputs);
    } catch (...) {
      status = detail::status_of_exception();
    }
    // Once it has been called back, the program may release everything, and expects it gone then.
    session.reset();
    request.inputs.clear();
    callback(state, request.outputs, status == nullptr ? request.output_names.size() : 0, status);
  }

  std::optional<Session> session;
  const OrtRunOptions* options;
  Request request;
  Callback callback;
  void* state;
};

void run_later(OrtSession& model, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
               size_t output_count, OrtValue** outputs, Callback callback, void* state) {
  require(callback != nullptr, "RunAsync needs a callback.");
  model.async_runs->submit(AsyncRun{
      model.session, options, Request(input_names, inputs, input_count, output_names, output_count, outputs),
      callback, state});
}

const char* config_entry(const OrtRunOptions& options, std::string_view key) {
  const auto entry = options.config.find(std::string(key));
  return entry != options.config.end() ? entry->second.c_str() : nullptr;
}

bool gives_memory_back(const OrtRunOptions* options) {
  if (options == nullptr || options->config.empty()) return false;
  const char* devices = config_entry(*options, "memory.enable_memory_arena_shrinkage");
  return devices != nullptr && *devices != '\0';
}

void set_run_options_slots(Table& table) {
  using Settings = OrtRunOptions;
  table.set<slot::CreateRunOptions>([] { return new Settings; });
  table.set<slot::ReleaseRunOptions, release<Settings>>();
  table.set<slot::RunOptionsSetTerminate>([](Settings& settings) { settings.terminate = true; });
  table.set<slot::RunOptionsUnsetTerminate>([](Settings& settings) { settings.terminate = false; });
  table.set<slot::RunOptionsSetRunTag>([](Settings& settings, const char* tag) {
    if (tag != nullptr) settings.tag = tag;
  });
  table.set<slot::RunOptionsGetRunTag>([](const Settings& settings) { return settings.tag.c_str(); });
  table.set<slot::RunOptionsSetRunLogSeverityLevel>(
      [](Settings& settings, int level) { settings.log_level = level; });
  table.set<slot::RunOptionsGetRunLogSeverityLevel>(
      [](const Settings& settings) { return settings.log_level; });
  table.set<slot::RunOptionsSetRunLogVerbosityLevel>(
      [](Settings& settings, int level) { settings.verbosity = level; });
  table.set<slot::RunOptionsGetRunLogVerbosityLevel>(
      [](const Settings& settings) { return settings.verbosity; });
  table.set<slot::AddRunConfigEntry>([](Settings& settings, std::string_view key, std::string_view value) {
    require(!key.empty(), "A config entry's key must not be empty.");
    settings.config[std::string(key)] = value;
  });
  table.set<slot::GetRunConfigEntry, config_entry>();
}

}  // namespace

void run(const Session& session, const OrtRunOptions* options, const std::vector<NamedValue>& inputs,
         const std::vector<std::string>& output_names, OrtValue** outputs) {
  require(!output_names.empty(), "No output is asked for. Name at least one.");
  std::vector<Value> results =
      session.run(inputs, output_names, {.terminate = options != nullptr ? &options->terminate : nullptr});
  if (gives_memory_back(options)) session.release_memory();

  std::vector<std::unique_ptr<OrtValue>> made(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    OrtValue result(std::move(results[i]));
    if (outputs[i] == nullptr) {
      made[i] = std::make_unique<OrtValue>(std::move(result));
    } else if (outputs[i]->packed().kind() == Value::Kind::kTensor) {
      outputs[i]->copy_from(result, output_names[i]);
    } else {
      *outputs[i] = std::move(result);
    }
  }
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[i]) outputs[i] = made[i].release();
  }
}

void set_run_slots(Table& table) {
  set_run_options_slots(table);
  table.set<slot::Run, run_now>();
  table.set<slot::RunAsync, run_later>();
}

}  // namespace sardonyx::c_api
