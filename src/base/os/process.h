#pragma once

#include <cstdint>
#include <string>

#include "base/export.h"

namespace sardonyx::os {

std::int64_t process_id();

/// A variable's value in UTF-8. Empty if it is not set.
std::string environment(const char* name);

/// Whether the calling thread holds a lock that threads need in order to start or end, as it does on Windows
/// in a DLL's static destructors. It must then wait for no thread.
bool holds_loader_lock();

/// Has these called around every fork, by the thread that forks. Any may be null.
SARDONYX_INTERNAL_API void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Differs between a process and its forked child.
unsigned fork_generation();

}  // namespace sardonyx::os
