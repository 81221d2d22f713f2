#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sardonyx/devices.h"
#include "sardonyx/levels.h"
#include "sardonyx/logging.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

class CustomOperators;

/// An execution provider by name, such as "CPUExecutionProvider", with its options.
struct ProviderChoice {
  std::string name;
  std::map<std::string, std::string> options = {};
  /// Some of this provider's `provider_devices()`. If empty, the provider chooses by its options.
  std::vector<ProviderDevice> devices = {};
};

/// How a session is created.
struct Options {
  /// Threads that work on one run, the caller included. 0 shares the process's default pool.
  int intra_threads = 0;
  OptimizationLevel optimization = OptimizationLevel::kAll;
  /// In order of preference: what one cannot run goes to the next, and is logged. The single name "fastest"
  /// times every device on this model. If empty, `device_selector` decides, or else `device_policy`.
  std::vector<ProviderChoice> providers = {};
  /// Entries under ONNX Runtime's keys, such as "optimization.disable_specified_optimizers".
  std::map<std::string, std::string> config = {};
  /// Fixes the inputs' named dimensions, such as "batch_size", to numbers.
  std::map<std::string, std::int64_t> dimensions = {};
  /// The same by the dimensions' denotation, such as "DATA_BATCH", in any case.
  std::map<std::string, std::int64_t> denoted_dimensions = {};
  /// Replace the model's initializers of these names, whose types and shapes they must have. They are read
  /// while the session is created, and not afterwards.
  std::map<std::string, Tensor> initializers = {};
  /// The contents of external data files, under the names that the model has for them; read likewise.
  std::map<std::string, std::span<const std::byte>> data_files = {};
  /// Where to save the optimised graph, if anywhere.
  std::filesystem::path optimized_model_path = {};
  /// Records every step's time, for `Session::end_profiling` to write to a file whose name starts so.
  std::optional<std::string> profile_prefix = {};
  /// Defaults to the process's level.
  std::optional<LogLevel> log_level = {};
  /// Marks the session's messages.
  std::string log_id = {};
  /// Defaults to the process's sink.
  LogSink log_sink = {};
  /// Lets the CPU take what `providers` cannot, as if it were listed last.
  bool fallback = false;
  DevicePolicy device_policy = DevicePolicy::kDefault;
  DeviceSelector device_selector = {};
  /// The name by which a `ScopedProvider` knows the model. Defaults to the stem of its file.
  std::optional<std::string> label = {};
  /// What `register_custom_ops_library` has added.
  std::shared_ptr<const CustomOperators> custom_operators = {};
};

/// How one run may be stopped, and what follows it. A stopped run throws, and leaves the session usable.
struct RunOptions {
  /// Stops the run once it is true. Another thread may set it.
  const std::atomic<bool>* terminate = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// Counted from the start of the run, which for `run_async` comes later than the call.
  std::optional<std::chrono::steady_clock::duration> timeout = {};
  /// Called on the run's own thread about every 20 ms of a long run. It may throw to stop it.
  std::function<void()> poll = {};
  /// Calls `Session::release_memory` afterwards.
  bool release_memory = false;
};

}  // namespace sardonyx
