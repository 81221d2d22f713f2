#pragma once

#include <sys/stat.h>

#include <chrono>

#include "base/os/files.h"
#include "base/os/posix/descriptor.h"

namespace sardonyx {

/// Any program may set this time.
std::chrono::system_clock::time_point modified_at(const struct stat& status);
/// Only the system sets this one.
std::chrono::system_clock::time_point changed_at(const struct stat& status);

FileIdentity identity_from(const struct stat& status);

/// How far apart the file system's timestamps seem to lie, if that is more than the kernel's tick.
std::chrono::milliseconds grain_of(const struct stat& status);

/// Returns once any further change to the file's bytes will show in its timestamps, which is at once unless
/// it has just been written.
void let_settle(const Descriptor& file, const struct stat& status);

}  // namespace sardonyx
