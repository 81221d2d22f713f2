#pragma once

#include "base/buffer_pool.h"
#include "base/workspace.h"
#include "graph/dim.h"

namespace sardonyx {

class Profiler;

/// What the runners of one caller share: that of the main program, and those inside its control flow.
struct RunContext {
  explicit RunContext(ThreadPool* pool) : workspace(pool) {}

  Workspace workspace;
  BufferPool results;
  /// For a program that has assumptions to check.
  SymbolValues symbol_values;
  Profiler* profiler = nullptr;
};

}  // namespace sardonyx
