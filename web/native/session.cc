#include "base/error.h"
#include "base/lists.h"
#include "session/config/config.h"
#include "session/session_access.h"
#include "tensors.h"
#include "wire.h"

namespace sardonyx::web {

struct Model {
  Session session;

  /// Of the latest run, until the package has copied them.
  struct Results {
    std::vector<Value> values;
    std::deque<std::string> storage;
    std::vector<WireTensor> tensors;
  } results = {};
};

namespace {

Options options_of(const LoadRequest& request) {
  Options options;
  for (const auto& [name, content] : request.data_files.items())
    options.data_files.emplace(view_of(name), std::as_bytes(content.items()));
  for (const auto& [key, value] : request.config.items())
    options.config.emplace(view_of(key), view_of(value));
  options.config[std::string(keys::kOwnThreads.name)] = "0";
  for (const auto& [name, size] : request.dimensions.items())
    options.dimensions.emplace(view_of(name), parse_number(view_of(size), {{view_of(name)}}));
  options.log_id = view_of(request.log_id);
  options.log_level = static_cast<LogLevel>(request.log_level);
  options.optimization = static_cast<OptimizationLevel>(request.optimization);
  if (request.profiles != 0) options.profile_prefix.emplace();
  return options;
}

std::string json_of(const std::vector<ValueInfo>& values) {
  const auto size_or_name = [](const Dimension& axis) {
    return axis.size ? std::to_string(*axis.size) : json_quoted(axis.name);
  };
  const auto describe = [&](const ValueInfo& value) {
    return format(R"({{"name": {}, "kind": {}, "elementType": {}, "shape": [{}]}})", json_quoted(value.name),
                  json_quoted(value.type), static_cast<int>(value.element_type),
                  transformed(value.shape.value_or(std::vector<Dimension>()), size_or_name));
  };
  return format("[{}]", transformed(values, describe));
}

}  // namespace

extern "C" {

/// Replies with the model's inputs and outputs, in JSON.
Model* sardonyx_open(const LoadRequest* request) {
  return guarded([&] {
    Session session =
        SessionAccess::open(LastingBytes{std::as_bytes(request->model.items())}, options_of(*request));
    reply(format(R"({{"inputs": {}, "initializers": {}, "outputs": {}}})", json_of(session.inputs()),
                 json_of(session.overridable_initializers()), json_of(session.outputs())));
    return new Model{std::move(session)};
  });
}

void sardonyx_close(Model* model) { delete model; }

/// Gives a tensor for each output of the request, which must name some. They last until `sardonyx_end_run`.
const WireTensor* sardonyx_run(Model* model, const RunRequest* wire) {
  return guarded([&]() -> const WireTensor* {
    const Session& session = model->session;
    Request request{std::vector<Value>(session.inputs().size() + session.overridable_initializers().size())};
    for (const WireTensor& input : wire->inputs.items()) request.inputs.at(input.position) = from_wire(input);
    for (const std::uint32_t position : wire->outputs.items()) request.outputs.push_back({position});

    auto& [values, storage, tensors] = model->results;
    values = session.run_request(request, {.release_memory = wire->releases_memory != 0});
    for (const std::uint32_t position : wire->outputs.items()) {
      const Value& value = values[tensors.size()];
      const ValueInfo& output = session.outputs()[position];
      require(
          value.kind() == Value::Kind::kTensor,
          "The output '{}' is {} {}, but the JavaScript interface has only tensors. Name the other outputs "
          "in `fetches`.",
          output.name, value.kind() == Value::Kind::kNone ? "an empty" : "a", output.type);
      tensors.push_back(to_wire(position, value.tensor(), storage));
    }
    return tensors.data();
  });
}

void sardonyx_end_run(Model* model) {
  model->results.tensors.clear();
  model->results.storage.clear();
  model->results.values.clear();
}

/// Replies with the trace, or with nothing if profiling is off.
bool sardonyx_end_profiling(Model* model) {
  return guarded([&] {
    reply(SessionAccess::end_trace(model->session).value_or(""));
    return true;
  });
}

}  // extern "C"

}  // namespace sardonyx::web
