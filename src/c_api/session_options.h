#pragma once

#include "sardonyx/options.h"

enum class ExecutionMode : int { kSequential, kParallel };
enum class GraphOptimizationLevel : int { kNone, kBasic, kExtended, kLayout, kAll = 99 };

struct OrtEnv;

struct OrtSessionOptions {
  sardonyx::Options options = {};
  // These have no effect, and are kept to be read back.
  ExecutionMode execution_mode = ExecutionMode::kSequential;
  bool memory_pattern = true;
};

namespace sardonyx::c_api {

/// Throws for a number that is no level.
OptimizationLevel optimization_from(GraphOptimizationLevel level);

/// What a session is made with: its options, which may be null, and what they take from the environment.
Options options_for(const OrtEnv& environment, const OrtSessionOptions* given);

}  // namespace sardonyx::c_api
