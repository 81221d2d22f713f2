#pragma once

#include "base/buffer_pool.h"
#include "base/workspace.h"
#include "graph/dim.h"

namespace sardonyx {

class DeviceQueues;
class Profiler;

/// What the runners of one caller share: that of the main program, and those inside its control flow.
struct RunContext {
  explicit RunContext(ThreadPool* pool) : workspace(pool) {}

  bool wants_output(int64_t position) const {
    return position < 0 || position >= std::ssize(wanted_outputs) || wanted_outputs[position] != 0;
  }

  Workspace workspace;
  BufferPool results;
  /// The main program's runner works these out for all.
  SymbolValues symbol_values;
  /// A flag for each output of the main program; or none, if the caller wants all.
  std::vector<char> wanted_outputs;
  Profiler* profiler = nullptr;
  /// Where a kernel finds the queue of its device. Never null in a run.
  DeviceQueues* devices = nullptr;
};

}  // namespace sardonyx
