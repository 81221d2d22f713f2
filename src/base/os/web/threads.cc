#include "base/os/threads.h"

namespace sardonyx::os {

// A browser names no processors.
std::vector<int> thread_processors() { return {}; }
std::vector<int> process_processors() { return {}; }

// A page must start its workers before a session can wait for them, so it always names their number.
int cpu_budget() { return 1; }

bool pin(std::thread& /*thread*/, const std::vector<int>& /*processors*/) { return false; }
void spread(std::thread& /*thread*/, int /*number*/) {}

}  // namespace sardonyx::os
