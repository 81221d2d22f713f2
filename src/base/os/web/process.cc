#include "base/os/process.h"

namespace sardonyx::os {

std::int64_t process_id() { return 1; }

std::string environment(const char* /*name*/) { return {}; }

bool holds_loader_lock() { return false; }

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

unsigned fork_generation() { return 0; }

}  // namespace sardonyx::os
