#pragma once

// What a file's timestamps prove about its bytes.

#include "base/os/files.h"
#include "base/os/shared/file_system.h"

namespace sardonyx::os {

FileIdentity identity_from(const FileStatus& status);

/// How far apart the file system's timestamps seem to lie, if that is more than the kernel's tick.
std::chrono::milliseconds grain_of(const FileStatus& status);

/// Returns once any further change to the file's bytes will show in its timestamps, which is at once unless
/// it has just been written.
void let_settle(const Descriptor& file, const FileStatus& status);

}  // namespace sardonyx::os
