#include "base/os/linux/cpu_budget.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "base/format.h"
#include "base/os/threads.h"

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

/// The quota of one cgroup folder in CPUs, or 0 if it has none ("max" in v2, -1 in v1).
double quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (std::ifstream v2(group / "cpu.max"); v2) {
    v2 >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

int physical_cores(const std::vector<int>& processors, const fs::path& root) {
  std::set<std::string> cores;
  for (const int processor : processors) {
    std::string siblings;
    std::ifstream(root / format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor)) >>
        siblings;
    cores.insert(siblings.empty() ? std::to_string(processor) : siblings);
  }
  return static_cast<int>(cores.size());
}

std::optional<int> cgroup_cpu_quota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "id:controllers:path", where v2 lists no controllers.
    const auto first = line.find(':');
    const auto second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;

    // Every ancestor's quota binds too. In a container, the mount's root is often the group itself.
    for (fs::path group = fs::path(line.substr(second + 1)).relative_path();; group = group.parent_path()) {
      for (const std::string& mount : {controllers, std::string(controllers.empty() ? "unified" : "cpu")}) {
        const double quota = quota_of(root / "sys/fs/cgroup" / mount / group);
        if (quota == 0) continue;
        // Rounded down, since a pool that outruns its quota is throttled in the middle of a run.
        const int cpus = static_cast<int>(std::clamp(quota, 1.0, 1e6));
        tightest = std::min(tightest.value_or(cpus), cpus);
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int cpu_budget() {
  const int cores = std::max(physical_cores(process_processors(), "/"), 1);
  return std::min(cores, cgroup_cpu_quota("/").value_or(cores));
}

}  // namespace sardonyx::os
