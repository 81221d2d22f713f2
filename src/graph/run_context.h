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

  Workspace workspace;
  BufferPool results;
  /// The main program's runner works these out for all.
  SymbolValues symbol_values;
  Profiler* profiler = nullptr;
  /// Where a kernel finds the queue of its device. Never null in a run.
  DeviceQueues* devices = nullptr;
};

}  // namespace sardonyx
