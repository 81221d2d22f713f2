// Functions that need no loaded model.

#include "session/tooling.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <utility>

#include "arrays.h"
#include "descriptions.h"
#include "gil.h"
#include "options.h"
#include "session/cache/model_cache.h"
#include "session/config/threads.h"
#include "session/load/context_model.h"

namespace sardonyx::python {
namespace {

nb::dict describe_operator(const onnx::OperatorCount& use) {
  nb::dict fields;
  fields["domain"] = text(use.domain);
  fields["name"] = text(use.name);
  fields["opset"] = use.opset;
  fields["count"] = use.count;
  fields["supported"] = use.supported;
  return fields;
}

nb::dict summarize(nb::handle path_or_bytes) {
  const ModelSummary summary =
      without_gil([source = model_source(path_or_bytes)] { return summarize_model(source); });
  nb::dict opsets;
  for (const auto& [domain, opset] : summary.opsets) opsets[text(domain)] = opset;
  nb::dict fields;
  fields["ir_version"] = summary.ir_version;
  fields["opsets"] = opsets;
  fields["metadata"] = describe(summary.metadata);
  fields["inputs"] = describe(summary.inputs);
  fields["outputs"] = describe(summary.outputs);
  fields["operators"] = list_of(summary.operators, describe_operator);
  fields["parameter_count"] = summary.parameter_count;
  fields["parameter_bytes"] = summary.parameter_bytes;
  return fields;
}

nb::str print_graph(nb::handle path_or_bytes, const Options& options) {
  return text(without_gil(
      [&, source = model_source(path_or_bytes)] { return print_optimized_graph(source, options); }));
}

/// Returns the compiled model, or no bytes if that goes to the file that the options name.
nb::bytes compile(nb::handle path_or_bytes, const Options& options, bool to_file, bool needs_compiled_nodes,
                  bool keeps_existing_file) {
  std::string model;
  CompileSettings settings{{}, needs_compiled_nodes, keeps_existing_file};
  if (!to_file) settings.write = [&](std::string_view bytes) { model += bytes; };
  without_gil([&, source = model_source(path_or_bytes)] { compile_model(source, options, settings); });
  return nb::bytes(model.data(), model.size());
}

nb::list trace_rows_of(nb::handle path_or_bytes, const Options& options,
                       const std::vector<std::string>& batched) {
  const std::vector<RowFate> fates = without_gil(
      [&, source = model_source(path_or_bytes)] { return trace_model_rows(source, options, batched); });
  return list_of(fates,
                 [](const RowFate& fate) { return nb::make_tuple(text(fate.mixed_by), fate.on_first_axis); });
}

nb::list list_float_initializers(nb::handle path_or_bytes, int64_t most_elements) {
  const auto found = without_gil(
      [&, source = model_source(path_or_bytes)] { return float_initializers(source, most_elements); });
  return list_of(found, [](const auto& each) {
    return nb::make_tuple(text(each.first), array_from_tensor(each.second));
  });
}

nb::tuple read_tensor(const nb::bytes& proto) {
  const auto [name, tensor] = read_tensor_proto({static_cast<const std::byte*>(proto.data()), proto.size()});
  return nb::make_tuple(text(name), array_from_tensor(tensor));
}

nb::tuple describe_cache(const Options& options) {
  const CacheListing listing = list_cache(options);
  return nb::make_tuple(listing.limit, list_of(listing.items, [](const CacheListing::Item& item) {
                          nb::dict fields;
                          fields["name"] = text(item.name);
                          fields["label"] = text(item.label);
                          fields["bytes"] = item.bytes;
                          fields["seconds_unused"] = item.seconds_unused;
                          return fields;
                        }));
}

std::pair<double, double> machine_limits(int threads) {
  const MachineLimits limits = without_gil([=] { return measure_machine_limits(threads); });
  return {limits.flops_per_second, limits.bytes_per_second};
}

std::pair<double, double> device_limits(const std::string& provider, size_t device) {
  const MachineLimits limits = without_gil([&] { return measure_device_limits(provider, device); });
  return {limits.flops_per_second, limits.bytes_per_second};
}

/// For each job, the steady clock in microseconds before its first task and after each.
std::vector<std::vector<double>> recorded_jobs;

void record_job(int64_t count, ThreadPool::Task task) {
  const auto now = [] {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  };
  std::vector<double>& moments = recorded_jobs.emplace_back(count + 1);
  moments[0] = now();
  for (int64_t index = 0; index < count; ++index) {
    task(index, 0);
    moments[index + 1] = now();
  }
}

/// Nothing else in the process may run a model meanwhile.
std::vector<std::vector<double>> record_jobs(const nb::callable& run) {
  recorded_jobs.clear();
  ThreadPool::job_recorder = record_job;
  const auto stop = [](auto* recorder) { *recorder = nullptr; };
  const std::unique_ptr<decltype(ThreadPool::job_recorder), decltype(stop)> recording(
      &ThreadPool::job_recorder, stop);
  run();
  return std::move(recorded_jobs);
}

}  // namespace

void bind_tooling(nb::module_& module) {
  module.def("version", version)
      .def("set_log_level", set_log_level)
      .def("dtype_named", dtype_named)
      .def("summarize_model", summarize)
      .def("print_optimized_graph", print_graph)
      .def("compile_model", compile)
      .def("trace_rows", trace_rows_of)
      .def("float_initializers", list_float_initializers)
      .def("read_tensor_proto", read_tensor)
      .def("cache_folder", [](const Options& options) { return text(cache_folder(options)); })
      .def("list_cache", describe_cache)
      .def("clear_cache", clear_cache)
      .def("operator_names", operator_names)
      .def("available_providers", available_providers)
      .def("supported_instruction_sets", supported_instruction_sets)
      .def("active_instruction_set", active_instruction_set)
      .def("default_thread_count", default_thread_count)
      .def("configure_shared_pool", [](int threads) { configure_shared_pool({threads}); })
      .def("record_jobs", record_jobs)
      .def("measure_device_limits", device_limits)
      .def("measure_machine_limits", machine_limits);
}

}  // namespace sardonyx::python
