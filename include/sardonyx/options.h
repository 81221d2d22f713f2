#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sardonyx/levels.h"

namespace sardonyx {

/// An execution provider by name, such as "CPUExecutionProvider", with its options.
struct ProviderChoice {
  std::string name;
  std::map<std::string, std::string> options = {};
};

/// How a session is created.
struct Options {
  /// Threads that work on one run, the caller included. 0 shares the process's default pool.
  int intra_threads = 0;
  OptimizationLevel optimization = OptimizationLevel::kAll;
  /// In order of preference. Empty means the CPU.
  std::vector<ProviderChoice> providers = {};
  /// Entries under ONNX Runtime's keys, such as "optimization.disable_specified_optimizers".
  std::map<std::string, std::string> config = {};
  /// Fixes the inputs' named dimensions, such as "batch_size", to numbers.
  std::map<std::string, std::int64_t> dimensions = {};
  /// Where to save the optimised graph, if anywhere.
  std::filesystem::path optimized_model_path = {};
  /// Records every step's time, for `Session::end_profiling` to write to a file whose name starts so.
  std::optional<std::string> profile_prefix = {};
  /// Defaults to the process's level.
  std::optional<LogLevel> log_level = {};
};

/// How one run may be stopped. A stopped run throws, and leaves the session usable.
struct RunOptions {
  /// Stops the run once it is true. Another thread may set it.
  const std::atomic<bool>* terminate = nullptr;
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
};

}  // namespace sardonyx
