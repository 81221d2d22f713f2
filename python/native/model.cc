// `Model`: a `Session`, with feeds and results as Python has them.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arrays.h"
#include "async_runs.h"
#include "base/os/process.h"
#include "base/os/text.h"
#include "descriptions.h"
#include "gil.h"
#include "options.h"
#include "providers.h"
#include "sardonyx/error.h"
#include "values.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;

/// The only thread that runs signal handlers.
std::atomic<unsigned long> main_thread;

/// Carries a signal handler's exception, which stays set on the thread, out of the engine.
struct Interrupted {};

/// Finds positions by name with the hashes that Python strings cache.
class Positions {
 public:
  void add(const std::string& name) { positions_.attr("setdefault")(text(name), count_++); }

  std::optional<std::size_t> find(nb::handle name) const {
    PyObject* position = PyDict_GetItemWithError(positions_.ptr(), name.ptr());
    if (position != nullptr) return PyLong_AsSize_t(position);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::nullopt;
  }

 private:
  nb::dict positions_;
  std::size_t count_ = 0;
};

std::string name_from(nb::handle name) {
  if (nb::isinstance<nb::bytes>(name)) return nb::borrow<nb::bytes>(name).c_str();
  if (!nb::isinstance<nb::str>(name)) {
    nb::raise_type_error("Inputs and outputs go by their names, which are strings; got %s.",
                         nb::repr(name).c_str());
  }
  return nb::cast<std::string>(name);
}

nb::dict as_dict(nb::handle feed) {
  if (nb::isinstance<nb::dict>(feed)) return nb::borrow<nb::dict>(feed);
  if (!nb::hasattr(feed, "keys")) {
    nb::raise_type_error("input_feed must map input names to values, as in {'x': array}; got %s.",
                         nb::inst_name(feed).c_str());
  }
  return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(feed));
}

class Model {
 public:
  Model(nb::handle path_or_bytes, const Options& options)
      : source_(nb::borrow(path_or_bytes)), session_(without_gil([&, source = model_source(path_or_bytes)] {
          return SessionAccess::open(source, options);
        })) {
    for (const ValueInfo& input : session_.inputs()) inputs_.push_back(&input);
    for (const ValueInfo& input : session_.overridable_initializers()) inputs_.push_back(&input);
    for (const ValueInfo* input : inputs_) input_positions_.add(input->name);
    for (const ValueInfo& output : session_.outputs()) output_positions_.add(output.name);
  }

  const Session& session() const { return session_; }

  /// `destinations` is None, or has for each name an array, a `DeviceTensor`, the number of a space, or None.
  nb::list run(nb::handle output_names, nb::handle input_feed, const RunSettings* settings,
               nb::handle destinations) const {
    // Another thread may empty the feed during the run, so the arrays are held here.
    std::vector<nb::object> owners;
    Request request{gather(as_dict(input_feed), owners), find_outputs(output_names)};
    for (std::size_t i = 0; i < request.outputs.size() && !destinations.is_none(); ++i) {
      auto& [position, destination, space] = request.outputs[i];
      const nb::object& given = owners.emplace_back(destinations[i]);
      if (nb::isinstance<nb::int_>(given)) {
        space = {nb::cast<int>(given)};
      } else if (nb::isinstance<Tensor>(given)) {
        destination = nb::cast<Tensor>(given);
      } else if (!given.is_none()) {
        destination = destination_from_array(given, session_.outputs()[position].name);
      }
    }
    std::vector<Value> outputs = compute(request, settings);
    nb::list results;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const bool was_given = !request.outputs.empty() && request.outputs[i].destination;
      results.append(was_given ? nb::object(destinations[i]) : value_to_python(std::move(outputs[i])));
    }
    return results;
  }

  void run_async(nb::handle output_names, nb::handle input_feed, nb::handle settings, nb::object done) const {
    std::vector<nb::object> owners{nb::find(*this), nb::borrow(settings)};
    Request request{gather(as_dict(input_feed), owners), find_outputs(output_names)};
    start_async_run(session_, std::move(request), run_options_of(nb::cast<const RunSettings*>(settings)),
                    std::move(done), std::move(owners));
  }

 private:
  static RunOptions run_options_of(const RunSettings* settings) {
    return settings != nullptr ? settings->run_options() : RunOptions{};
  }

  std::vector<Value> gather(const nb::dict& feed, std::vector<nb::object>& owners) const {
    std::vector<Value> values(inputs_.size());
    owners.reserve(inputs_.size());
    nb::object unknown;
    for (const auto [name, object] : feed) {
      if (object.is_none()) continue;
      if (const auto position = input_positions_.find(name)) {
        values[*position] = value_from_python(nb::borrow(object), *inputs_[*position], owners);
      } else {
        unknown = nb::borrow(name);
      }
    }
    require_inputs(values, feed);
    // The engine words the error.
    if (unknown.is_valid()) session_.input_position(name_from(unknown));
    return values;
  }

  void require_inputs(const std::vector<Value>& values, const nb::dict& feed) const {
    const std::vector<ValueInfo>& declared = session_.inputs();
    nb::object missing;
    for (std::size_t i = 0; i < declared.size(); ++i) {
      if (values[i].kind() != Value::Kind::kNone || declared[i].type.starts_with("optional")) continue;
      if (!missing.is_valid()) missing = nb::list();
      missing.attr("append")(text(declared[i].name));
    }
    if (!missing.is_valid()) return;
    nb::list given;
    for (const auto [name, object] : feed) {
      if (!object.is_none()) given.append(name);
    }
    PyErr_Format(PyExc_ValueError, "Required inputs (%R) are missing from input feed (%R).", missing.ptr(),
                 given.ptr());
    throw nb::python_error();
  }

  /// Empty for all outputs.
  std::vector<Request::Output> find_outputs(nb::handle names) const {
    std::vector<Request::Output> positions;
    if (names.is_none()) return positions;
    // ONNX Runtime takes whatever is false for all outputs, and programs pass it "". An array has no truth.
    if (!is_array(names) && !nb::bool_(names)) return positions;
    if (nb::isinstance<nb::str>(names) || nb::isinstance<nb::dict>(names)) {
      nb::raise_type_error("output_names must be a list of names, or None for all outputs; got %s.",
                           nb::inst_name(names).c_str());
    }
    positions.reserve(session_.outputs().size());
    for (const nb::handle name : names) {
      const auto position = output_positions_.find(name);
      positions.push_back({position ? *position : session_.output_position(name_from(name))});
    }
    return positions;
  }

  std::vector<Value> compute(const Request& request, const RunSettings* settings) const {
    RunOptions options = run_options_of(settings);
    try {
      ReleasedGil released;
      if (PyThread_get_thread_ident() == main_thread) {
        options.poll = [&released] {
          if (released.signal_raised()) throw Interrupted();
        };
      }
      return session_.run_request(request, options);
    } catch (...) {
      // Whatever the engine made of `Interrupted`, the handler's exception is the one to raise.
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      throw;
    }
  }

  nb::object source_;  // The model may read it again.
  Session session_;
  std::vector<const ValueInfo*> inputs_;
  Positions input_positions_;
  Positions output_positions_;
};

nb::dict providers_of(const Model& model) {
  nb::dict providers;
  for (const ProviderChoice& provider : model.session().providers()) {
    providers[text(provider.name)] = provider.options;
  }
  return providers;
}

nb::dict files_of(const Model& model) {
  nb::dict files;
  for (const auto& [path, identity] : SessionAccess::files(model.session())) files[nb::cast(path)] = identity;
  return files;
}

nb::dict describe_step(const StepProfile& step) {
  nb::dict fields;
  fields["name"] = text(step.name);
  fields["op_type"] = text(step.op_type);
  fields["shapes"] = text(step.shapes);
  fields["calls"] = step.calls;
  fields["seconds"] = step.seconds;
  fields["flops"] = step.flops;
  fields["bytes"] = step.bytes;
  return fields;
}

nb::dict describe_rewrite(const RewriteNote& note) {
  nb::dict fields;
  fields["rule"] = text(note.rule);
  fields["node"] = text(note.node);
  fields["declined_because"] = text(note.declined_because);
  return fields;
}

nb::bytes end_profiling(const Model& model) {
  const std::string path = to_utf8(without_gil([&] { return model.session().end_profiling(); }));
  return nb::bytes(path.data(), path.size());
}

}  // namespace

void bind_model(nb::module_& module) {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The thread that forks is the child's main thread.
  os::on_fork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });

  nb::class_<Model>(module, "Model")
      .def(nb::init<nb::handle, const Options&>())
      .def("run", &Model::run, "output_names"_a.none(), "input_feed"_a.none(), "run_options"_a.none(),
           "destinations"_a.none() = nb::none())
      .def("run_async", &Model::run_async, "output_names"_a.none(), "input_feed"_a.none(),
           "run_options"_a.none(), "done"_a)
      .def("inputs", [](const Model& model) { return describe(model.session().inputs()); })
      .def("overridable_initializers",
           [](const Model& model) { return describe(model.session().overridable_initializers()); })
      .def("outputs", [](const Model& model) { return describe(model.session().outputs()); })
      .def("metadata", [](const Model& model) { return describe(model.session().metadata()); })
      .def("files", files_of)
      .def("providers", providers_of)
      .def("placement", [](const Model& model) { return describe(model.session().placement()); })
      .def("explanation",
           [](const Model& model) { return describe(SessionAccess::explanation(model.session())); })
      .def("set_run_fallback",
           [](const Model& model, bool allowed) { model.session().set_run_fallback(allowed); })
      .def("fallback_count", [](const Model& model) { return model.session().fallback_count(); })
      .def("input_memories", [](const Model& model) { return describe(model.session().input_spaces()); })
      .def("output_memories", [](const Model& model) { return describe(model.session().output_spaces()); })
      .def("copied_bytes",
           [](const Model& model) {
             const auto [to_devices, to_host] = model.session().copied_bytes();
             return nb::make_tuple(to_devices, to_host);
           })
      .def("threads", [](const Model& model) { return model.session().threads(); })
      .def("release_memory", [](const Model& model) { model.session().release_memory(); })
      .def("step_profiles",
           [](const Model& model) {
             return list_of(SessionAccess::step_profiles(model.session()), describe_step);
           })
      .def("rewrites",
           [](const Model& model) {
             return list_of(SessionAccess::rewrites(model.session()), describe_rewrite);
           })
      .def("end_profiling", end_profiling);
}

}  // namespace sardonyx::python
