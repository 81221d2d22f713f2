#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace sardonyx {

/// The affinity mask of the calling thread, which the threads that it starts inherit.
std::vector<int> thread_processors();
/// Those and the main thread's: a thread that pins itself does not speak for the process.
std::vector<int> process_processors();

/// The least of the physical cores among `process_processors` and the cgroup's CPU quota.
int default_cpu_budget();

/// The distinct cores behind these processors, according to the `sys` tree under `root`.
int physical_cores(const std::vector<int>& processors, const std::filesystem::path& root);

/// The tightest cgroup v1 or v2 quota on this process in whole CPUs, at least 1, according to the `proc` and
/// `sys` trees under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace sardonyx
