#pragma once

// What this machine can do at best, with the active instruction set on all of the workspace's threads.

#include "base/workspace.h"

namespace sardonyx::kernels {

/// Float operations a second, from multiply-adds that never touch memory.
double measure_peak_flops(Workspace& workspace);

/// Bytes a second, from reading several streams of a buffer far larger than the caches.
double measure_read_bandwidth(Workspace& workspace);

}  // namespace sardonyx::kernels
