#pragma once

#include <memory>
#include <string>

#include "base/export.h"
#include "base/thread_pool.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// The pool for a session: its own if it has a budget or affinities, or else one that it shares, which ends
/// with the last of its sessions.
///
/// The budget is the first that is set of `Options::intra_threads`, the entry session.intra_op_num_threads
/// and the variable ORT_INTRA_OP_NUM_THREADS. With session.use_per_session_threads at 0, a session takes the
/// shared pool whatever else it sets.
std::shared_ptr<ThreadPool> thread_pool_for(const Options& options);

struct SharedPoolOptions {
  /// The caller included. 0 means ORT_INTRA_OP_NUM_THREADS if that is set, or else the default budget.
  int threads = 0;
  bool spins = true;
  /// In the notation of session.intra_op_thread_affinities. Empty pins nothing.
  std::string affinities = {};
};

/// Sets the pool that later sessions share; earlier ones keep theirs. Starts no thread. Throws, and changes
/// nothing, if the options are invalid.
SARDONYX_INTERNAL_API void configure_shared_pool(const SharedPoolOptions& options);

}  // namespace sardonyx
