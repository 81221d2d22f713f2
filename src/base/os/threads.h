#pragma once

#include <thread>
#include <vector>

namespace sardonyx::os {

/// The processors that the calling thread may run on, which the threads that it starts inherit.
std::vector<int> thread_processors();
/// Those and the main thread's: a thread that pins itself does not speak for the process.
std::vector<int> process_processors();

/// The least of the physical cores among `process_processors` and the process's CPU quota.
int cpu_budget();

/// False if the thread may run on none of them.
bool pin(std::thread& thread, const std::vector<int>& processors);

}  // namespace sardonyx::os
