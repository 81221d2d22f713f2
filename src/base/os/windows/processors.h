#pragma once

// What follows from Windows' answers about processors. threads.cc asks for them; this needs no Windows, so it
// is tested everywhere.

#include <cstdint>
#include <optional>
#include <vector>

namespace sardonyx::os::windows {

/// Some of the up to 64 processors of one group. That is all that a thread's affinity can name.
struct GroupMask {
  std::uint16_t group = 0;
  std::uint64_t mask = 0;

  bool operator==(const GroupMask&) const = default;
};

struct ProcessorAnswers {
  /// The active processors of each group.
  std::vector<std::uint64_t> groups = {};
  std::vector<GroupMask> cores = {};

  /// Whether threads run in any of the process's groups, as from Windows 11 and Server 2022 on. Before, each
  /// stays in the group of the thread that started it.
  bool threads_span_groups = false;
  std::uint16_t callers_group = 0;
  /// Within the caller's group. It is 0 once a thread has been moved to another.
  std::uint64_t process_mask = 0;
  std::vector<std::uint16_t> process_groups = {};

  /// Empty unless the process is in a job that has an affinity.
  std::vector<GroupMask> job_masks = {};
  /// The job's `JOBOBJECT_CPU_RATE_CONTROL_INFORMATION`.
  std::uint32_t job_rate_flags = 0;
  std::uint32_t job_rate = 0;
};

/// Those that the process may use. Processors are counted through all groups, from 0.
std::vector<int> allowed_processors(const ProcessorAnswers& answers);

/// The least of the cores among those and the job's cap in whole processors.
int cpu_budget(const ProcessorAnswers& answers);

/// The allowed ones among `processors`, of the group that has the most.
std::optional<GroupMask> affinity_for(const std::vector<int>& processors, const ProcessorAnswers& answers);

/// Where to move a pool's thread, unless it is well where it starts. Each group gets a thread for each of its
/// cores, the caller's first; further threads go round again.
std::optional<GroupMask> place_of_thread(int number, const ProcessorAnswers& answers);

}  // namespace sardonyx::os::windows
