#pragma once

#include "sardonyx/options.h"

enum class ExecutionMode : int { kSequential, kParallel };

struct OrtEnv;

struct OrtSessionOptions {
  sardonyx::Options options = {};
  // These have no effect, and are kept to be read back.
  ExecutionMode execution_mode = ExecutionMode::kSequential;
  bool memory_pattern = true;
};

namespace sardonyx::c_api {

/// What a session is made with: its options, which may be null, and what they take from the environment.
Options options_for(const OrtEnv& environment, const OrtSessionOptions* given);

}  // namespace sardonyx::c_api
