#pragma once

#include <thread>
#include <vector>

namespace sardonyx::os {

/// The processors that a thread may run on if the calling one starts it. They are counted from 0.
std::vector<int> thread_processors();
/// Those and the main thread's: a thread that pins itself does not speak for the process.
std::vector<int> process_processors();

/// The least of the physical cores among `process_processors` and the process's CPU quota. A Mac's
/// efficiency cores do not count.
int cpu_budget();

/// False if the thread may run on none of them.
bool pin(std::thread& thread, const std::vector<int>& processors);
/// For a pool's thread that is not pinned, where the system would not itself use all `thread_processors`. The
/// calling thread is the pool's number 0.
void spread(std::thread& thread, int number);

}  // namespace sardonyx::os
