#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sardonyx/session.h"

struct OrtSyncStream;
struct OrtValue;

namespace sardonyx::c_api {
class Assignment;
}  // namespace sardonyx::c_api

struct OrtSession {
  std::uint64_t start_nanoseconds;
  sardonyx::Session session;
  /// Made when first asked for.
  mutable std::shared_ptr<const sardonyx::c_api::Assignment> assignment = {};
  mutable std::once_flag assignment_made = {};
};

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  std::map<std::string, std::string> config;
  /// The tensors of the active LoRA adapters.
  std::vector<sardonyx::NamedValue> adapted_inputs;
  /// A run starts once this has done the work that it has been given.
  OrtSyncStream* stream = nullptr;
  // These have no effect, and are kept to be read back.
  std::string tag;
  int log_level = -1;
  int verbosity = 0;
};

namespace sardonyx::c_api {

/// Runs a session. A null output becomes a new value, and any other is written to. None becomes a value
/// unless the run succeeds. `options` may be null.
void run(const Session& session, const OrtRunOptions* options, const std::vector<NamedValue>& inputs,
         const std::vector<std::string>& output_names, OrtValue** outputs);

}  // namespace sardonyx::c_api
