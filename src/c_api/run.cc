#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/device_memory.h"
#include "c_api/session.h"
#include "c_api/status.h"
#include "c_api/stream.h"
#include "c_api/value.h"

namespace sardonyx::c_api {
namespace {

using Callback = void (*)(void* state, OrtValue** outputs, size_t count, OrtStatus* status);

const char* config_entry(const OrtRunOptions& options, std::string_view key) {
  const auto entry = options.config.find(std::string(key));
  return entry != options.config.end() ? entry->second.c_str() : nullptr;
}

RunOptions run_options_of(const OrtRunOptions* options) {
  if (options == nullptr) return {};
  const char* devices =
      options->config.empty() ? nullptr : config_entry(*options, "memory.enable_memory_arena_shrinkage");
  return {.terminate = &options->terminate, .release_memory = devices != nullptr && *devices != '\0'};
}

Request request_for(const Session& session, const OrtRunOptions* options,
                    const std::vector<NamedValue>& inputs, const std::vector<std::string>& output_names,
                    OrtValue* const* outputs) {
  require(!output_names.empty(), "No output is asked for. Name at least one.");
  std::vector<NamedValue> adapted;
  if (options != nullptr && !options->adapted_inputs.empty()) {
    adapted = inputs;
    adapted.insert(adapted.end(), options->adapted_inputs.begin(), options->adapted_inputs.end());
  }
  if (options != nullptr && options->stream != nullptr) options->stream->wait();
  Request request = session.request(adapted.empty() ? inputs : adapted, output_names);
  for (size_t i = 0; i < output_names.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    request.outputs[i].destination = outputs[i]->as_destination();
    if (!request.outputs[i].destination) request.outputs[i].space = space_of(outputs[i]->memory());
  }
  return request;
}

void deliver(std::vector<Value> results, const std::vector<std::string>& names, OrtValue** outputs) {
  std::vector<std::unique_ptr<OrtValue>> made(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    OrtValue result(std::move(results[i]));
    if (outputs[i] == nullptr) {
      made[i] = std::make_unique<OrtValue>(std::move(result));
    } else if (outputs[i]->packed().kind() != Value::Kind::kTensor) {
      *outputs[i] = std::move(result);
    } else if (!outputs[i]->as_destination()) {
      outputs[i]->copy_from(result, names[i]);
    }
  }
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[i]) outputs[i] = made[i].release();
  }
}

/// The arguments of a run, checked and copied.
struct Arguments {
  Arguments(const char* const* input_names, const OrtValue* const* values, size_t input_count,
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
  const Arguments given(input_names, inputs, input_count, output_names, output_count, outputs);
  run(model.session, options, given.inputs, given.output_names, given.outputs);
}

void run_later(OrtSession& model, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
               size_t output_count, OrtValue** outputs, Callback callback, void* state) {
  require(callback != nullptr, "RunAsync needs a callback.");
  Arguments given(input_names, inputs, input_count, output_names, output_count, outputs);
  Request request =
      request_for(model.session, options, std::exchange(given.inputs, {}), given.output_names, outputs);
  const auto done = [=, names = given.output_names](std::vector<Value> results,
                                                    const std::exception_ptr& error) {
    OrtStatus* status = nullptr;
    try {
      if (error) std::rethrow_exception(error);
      deliver(std::move(results), names, outputs);
    } catch (...) {
      status = detail::status_of_exception();
    }
    callback(state, outputs, status == nullptr ? output_count : 0, status);
  };
  model.session.run_async(std::move(request), run_options_of(options), done);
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
  const Request request = request_for(session, options, inputs, output_names, outputs);
  deliver(session.run_request(request, run_options_of(options)), output_names, outputs);
}

void set_run_slots(Table& table) {
  set_run_options_slots(table);
  table.set<slot::Run, run_now>();
  table.set<slot::RunAsync, run_later>();
}

}  // namespace sardonyx::c_api
