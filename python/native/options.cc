#include "options.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "gil.h"
#include "providers.h"
#include "sardonyx/plugins.h"

namespace sardonyx::python {
namespace {

using namespace nb::literals;

void bind_session_options(nb::module_& module) {
  nb::enum_<OptimizationLevel>(module, "OptimizationLevel")
      .value("NONE", OptimizationLevel::kNone)
      .value("BASIC", OptimizationLevel::kBasic)
      .value("EXTENDED", OptimizationLevel::kExtended)
      .value("ALL", OptimizationLevel::kAll);
  nb::enum_<LogLevel>(module, "LogLevel")
      .value("VERBOSE", LogLevel::kVerbose)
      .value("INFO", LogLevel::kInfo)
      .value("WARNING", LogLevel::kWarning)
      .value("ERROR", LogLevel::kError)
      .value("FATAL", LogLevel::kFatal);

  nb::class_<Options> options(module, "Options");
  options.def(nb::init<>())
      .def_rw("intra_threads", &Options::intra_threads)
      .def_rw("optimization", &Options::optimization)
      .def_rw("config", &Options::config)
      .def_rw("dimensions", &Options::dimensions)
      .def_rw("denoted_dimensions", &Options::denoted_dimensions)
      .def_rw("optimized_model_path", &Options::optimized_model_path)
      .def_rw("profile_prefix", &Options::profile_prefix)
      .def_rw("log_level", &Options::log_level)
      .def_rw("log_id", &Options::log_id)
      .def("register_custom_ops_library", register_custom_ops_library, nb::call_guard<ReleasedGil>())
      .def("take_custom_operators",
           [](Options& self, const Options& other) { self.custom_operators = other.custom_operators; });
  bind_providers(module, options);
}

void set_timeout(RunSettings& settings, std::optional<double> seconds) {
  if (seconds && !(*seconds > 0)) {
    throw nb::value_error("timeout must be a positive number of seconds, or None for no limit.");
  }
  settings.timeout = seconds;
}

std::string run_config_entry(const RunSettings& settings, const std::string& key) {
  const auto entry = settings.config.find(key);
  if (entry == settings.config.end()) {
    throw std::runtime_error("RunOptions does not have configuration with key: " + key);
  }
  return entry->second;
}

void bind_run_options(nb::module_& module) {
  nb::class_<RunSettings>(module, "RunOptions", "Controls the runs that it is passed to.")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const RunSettings& settings) { return settings.terminate.load(); },
          [](RunSettings& settings, nb::handle stop) {
            settings.terminate = static_cast<bool>(nb::bool_(stop));
          },
          "Set it, from any thread, to stop the runs that use these options.")
      .def_prop_rw(
          "timeout", [](const RunSettings& settings) { return settings.timeout; }, set_timeout,
          nb::for_setter("seconds"_a.none()), "Seconds after which each run is stopped, or None.")
      .def_rw("logid", &RunSettings::logid)
      .def_rw("log_severity_level", &RunSettings::log_severity_level)
      .def_rw("log_verbosity_level", &RunSettings::log_verbosity_level)
      .def_rw("only_execute_path_to_fetches", &RunSettings::only_execute_path_to_fetches)
      .def("add_run_config_entry", [](RunSettings& settings, const std::string& key,
                                      const std::string& value) { settings.config[key] = value; })
      .def("get_run_config_entry", run_config_entry);
}

}  // namespace

RunOptions RunSettings::run_options() const {
  RunOptions options{.terminate = &terminate};
  if (timeout) {
    constexpr double kLongestTimeout = 1e9;  // More would overflow the clock.
    const std::chrono::duration<double> seconds(std::min(*timeout, kLongestTimeout));
    options.timeout = std::chrono::duration_cast<std::chrono::steady_clock::duration>(seconds);
  }
  const auto devices = config.empty() ? config.end() : config.find("memory.enable_memory_arena_shrinkage");
  options.release_memory = devices != config.end() && !devices->second.empty();
  return options;
}

ModelSource model_source(nb::handle path_or_bytes) {
  if (!nb::isinstance<nb::bytes>(path_or_bytes)) return nb::cast<std::filesystem::path>(path_or_bytes);
  const auto bytes = nb::borrow<nb::bytes>(path_or_bytes);
  return LastingBytes{{static_cast<const std::byte*>(bytes.data()), bytes.size()}};
}

void bind_options(nb::module_& module) {
  bind_session_options(module);
  bind_run_options(module);
}

}  // namespace sardonyx::python
