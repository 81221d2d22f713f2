#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// The pool for a session: its own if it has a budget or pool settings, or else the one that all such
/// sessions share, which ends with the last of them.
///
/// The budget is the first that is set of `Options::intra_threads`, the entry session.intra_op_num_threads
/// and the variable ORT_INTRA_OP_NUM_THREADS.
std::shared_ptr<ThreadPool> thread_pool_for(const Options& options);

}  // namespace sardonyx
