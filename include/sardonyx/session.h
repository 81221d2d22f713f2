#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/export.h"
#include "sardonyx/options.h"
#include "sardonyx/placement.h"
#include "sardonyx/value.h"

namespace sardonyx {

/// One axis of an input or output: a fixed size, a name, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

/// Describes an input or output of a model.
struct ValueInfo {
  std::string name;
  /// In ONNX's notation, such as "tensor(float)" or "seq(map(int64,tensor(float)))".
  std::string type;
  /// Of the tensor, or of the tensors inside a sequence, map or optional.
  ElementType element_type = ElementType::kUndefined;
  /// Absent where the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
};

struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  std::int64_t version = 0;
  std::map<std::string, std::string> custom;
};

struct NamedValue {
  std::string name;
  Value value;
};

class LoadedModel;

/// A loaded model. Any number of threads may call `run` at once. Copies share the model.
class SARDONYX_API Session {
 public:
  explicit Session(const std::filesystem::path& model, const Options& options = {});
  /// `model` is read during the call only.
  static Session from_bytes(std::span<const std::byte> model, const Options& options = {});

  const std::vector<ValueInfo>& inputs() const;
  /// Inputs that have a default, and so may be left out.
  const std::vector<ValueInfo>& overridable_initializers() const;
  const std::vector<ValueInfo>& outputs() const;
  const Metadata& metadata() const;
  /// The providers in use, in order of preference.
  const std::vector<ProviderChoice>& providers() const;
  /// A row for each node, those of subgraphs included.
  const std::vector<NodePlacement>& placement() const;

  /// Says whether a run in which a provider fails moves the session to the next provider, or to the CPU if
  /// none is listed. At first it does if there is a next one.
  void set_run_fallback(bool allowed) const;
  /// How often that has happened. `providers` and `placement` then tell the new state.
  int fallback_count() const;

  /// Returns the named outputs, or all in the order of `outputs()`. They share memory with nothing else.
  std::vector<Value> run(const std::vector<NamedValue>& inputs,
                         const std::vector<std::string>& output_names = {},
                         const RunOptions& options = {}) const;

  /// Frees the buffers that are kept between runs. The weights stay, and runs in progress are not disturbed.
  void release_memory() const;

  /// Stops profiling, writes the trace and returns its path; or an empty path if profiling is off.
  std::filesystem::path end_profiling() const;

 private:
  explicit Session(std::shared_ptr<LoadedModel> model);

  std::shared_ptr<LoadedModel> model_;
};

/// Such as "0.1.0".
SARDONYX_API std::string_view version();

/// Sets which messages go to standard error. The default is `kWarning`.
SARDONYX_API void set_log_level(LogLevel level);

}  // namespace sardonyx
