#pragma once

// EPContext models: what plugins have compiled, saved as nodes that they can load without compiling again.
// src/providers/plugin implements this.

#include <functional>
#include <memory>
#include <string_view>

#include "base/export.h"
#include "session/load/model_file.h"

namespace sardonyx {

struct ParsedModel;
struct PlainModel;

/// Writes the context model of a session that is being created.
class ContextWriter {
 public:
  virtual ~ContextWriter() = default;

  /// After the providers' survey, and before any rewrite.
  virtual void draft(const PlainModel& plain) = 0;
  /// Once the load has succeeded. If no plugin has compiled anything, it only warns.
  virtual void save() const = 0;
};

/// Null unless the options ask for one. Throws if they name no place that is free. `source` must outlive it.
std::unique_ptr<ContextWriter> context_writer_for(const ParsedModel& source, const Options& options);

struct CompileSettings {
  /// Takes the model piece by piece. If empty, the model goes to the file that the options name.
  std::function<void(std::string_view)> write = {};
  bool needs_compiled_nodes = false;
  bool keeps_existing_file = false;
};

/// Writes the context model without creating a session, even if no plugin compiles anything.
SARDONYX_INTERNAL_API void compile_model(const ModelSource& source, Options options,
                                         const CompileSettings& settings);

}  // namespace sardonyx
