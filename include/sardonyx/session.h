#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sardonyx/devices.h"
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

/// What one run takes and gives, by position. It can be kept and changed from run to run.
struct Request {
  struct Output {
    /// Among `Session::outputs`.
    std::size_t position = 0;
    /// Where the result goes, which must have its type and shape. It may be an input's memory.
    std::optional<Tensor> destination = {};
    /// Where a tensor without a destination is wanted.
    MemorySpace space = {};
  };

  /// One for each of `Session::inputs` and then of `overridable_initializers`; empty where left out.
  std::vector<Value> inputs;
  /// None stands for all.
  std::vector<Output> outputs = {};
};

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
  /// Those that work on one run, the caller included.
  int threads() const;
  /// The providers in use, in order of preference.
  const std::vector<ProviderChoice>& providers() const;
  /// A row for each node, those of subgraphs included.
  const std::vector<NodePlacement>& placement() const;
  /// Where each input is read, by its position in a `Request`, and where each output is made. A value that is
  /// given or wanted anywhere else is copied.
  std::vector<MemorySpace> input_spaces() const;
  std::vector<MemorySpace> output_spaces() const;
  /// By all the runs that have succeeded.
  CopiedBytes copied_bytes() const;

  /// Says whether a run in which a provider fails moves the session to the next provider, or to the CPU if
  /// none is listed. At first it does if there is a next one.
  void set_run_fallback(bool allowed) const;
  /// How often that has happened. `providers` and `placement` then tell the new state.
  int fallback_count() const;

  /// Returns the named outputs, or all in the order of `outputs()`. They lie in the host's memory, and share
  /// it with nothing else.
  std::vector<Value> run(const std::vector<NamedValue>& inputs,
                         const std::vector<std::string>& output_names = {},
                         const RunOptions& options = {}) const;

  /// These three throw for a name that the model lacks.
  std::size_t input_position(std::string_view name) const;
  std::size_t output_position(std::string_view name) const;
  Request request(const std::vector<NamedValue>& inputs,
                  const std::vector<std::string>& output_names = {}) const;

  /// As `run`, but an output with a destination is written there, and is that tensor. A run that fails may
  /// have written to some, though not to one that is also an input, beyond appending to a cache.
  std::vector<Value> run_request(const Request& request, const RunOptions& options = {}) const;

  /// Gets the outputs, or else the error. It must not throw, and may release the session.
  using Callback = std::function<void(std::vector<Value> outputs, const std::exception_ptr& error)>;
  /// Returns at once, and calls back on another thread. Up to `threads()` such runs go on at a time.
  void run_async(Request request, RunOptions options, Callback done) const;

  /// Frees the buffers that are kept between runs. The weights stay, and runs in progress are not disturbed.
  void release_memory() const;

  /// Stops profiling, writes the trace and returns its path; or an empty path if profiling is off.
  std::filesystem::path end_profiling() const;

 private:
  friend class SessionAccess;
  struct State;

  explicit Session(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

/// Such as "0.1.0".
SARDONYX_API std::string_view version();

/// Sets which messages go to standard error. The default is `kWarning`.
SARDONYX_API void set_log_level(LogLevel level);

}  // namespace sardonyx
