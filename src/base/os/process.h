#pragma once

#include <cstdint>
#include <string>

#include "base/export.h"

namespace sardonyx::os {

std::int64_t process_id();

/// A variable's value in UTF-8. Empty if it is not set.
std::string environment(const char* name);

/// Has these called around every fork, by the thread that forks. Any may be null.
SARDONYX_INTERNAL_API void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// Differs between a process and its forked child.
unsigned fork_generation();

}  // namespace sardonyx::os
