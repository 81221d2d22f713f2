#pragma once

// The parts of `cpu_budget`, which tests run on samples of the system's files.

#include <filesystem>
#include <optional>
#include <vector>

namespace sardonyx::os {

/// The distinct cores behind these processors, according to the `sys` tree under `root`.
int physical_cores(const std::vector<int>& processors, const std::filesystem::path& root);

/// The tightest cgroup v1 or v2 quota on this process in whole CPUs, at least 1, according to the `proc` and
/// `sys` trees under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace sardonyx::os
