#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace sardonyx {

/// The least of the physical cores in the affinity mask and the cgroup's CPU quota.
int default_cpu_budget();

/// The distinct cores behind these processors, according to the `sys` tree under `root`.
int physical_cores(const std::vector<int>& processors, const std::filesystem::path& root);

/// The tightest cgroup v1 or v2 quota on this process in whole CPUs, at least 1, according to the `proc` and
/// `sys` trees under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace sardonyx
