#pragma once

#include "base/buffer_pool.h"
#include "base/workspace.h"

namespace sardonyx {

class Profiler;

/// What the runners of one caller share: that of the main program, and those inside its control flow.
struct RunContext {
  explicit RunContext(ThreadPool* pool) : workspace(pool) {}

  Workspace workspace;
  BufferPool results;
  Profiler* profiler = nullptr;
};

}  // namespace sardonyx
