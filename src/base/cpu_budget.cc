#include "base/cpu_budget.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "base/format.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

/// Those that either of two threads may run on; 0 stands for the calling one.
std::vector<int> allowed_processors([[maybe_unused]] pid_t one, [[maybe_unused]] pid_t other) {
  std::vector<int> processors;
#ifdef __linux__
  cpu_set_t first;
  cpu_set_t second;
  if (sched_getaffinity(one, sizeof first, &first) == 0 &&
      sched_getaffinity(other, sizeof second, &second) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &first) || CPU_ISSET(processor, &second)) processors.push_back(processor);
    }
    return processors;
  }
#endif
  for (unsigned i = 0; i < std::thread::hardware_concurrency(); ++i)
    processors.push_back(static_cast<int>(i));
  return processors;
}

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

std::vector<int> thread_processors() { return allowed_processors(0, 0); }
std::vector<int> process_processors() { return allowed_processors(0, getpid()); }

int default_cpu_budget() {
  const int cores = std::max(physical_cores(process_processors(), "/"), 1);
  return std::min(cores, cgroup_cpu_quota("/").value_or(cores));
}

}  // namespace sardonyx
