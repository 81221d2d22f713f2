#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "bindings.h"
#include "session/session_access.h"

namespace sardonyx::python {

/// Python's `RunOptions`. Only `terminate` is read without the GIL.
struct RunSettings {
  std::atomic<bool> terminate = false;
  std::optional<double> timeout;
  std::map<std::string, std::string> config;
  // ONNX Runtime's programs set these; they change nothing here.
  std::string logid;
  int log_severity_level = -1;
  int log_verbosity_level = 0;
  bool only_execute_path_to_fetches = false;

  RunOptions run_options() const;
};

/// `bytes` are a model's content, which the result points into; anything else is its path.
ModelSource model_source(nb::handle path_or_bytes);

}  // namespace sardonyx::python
