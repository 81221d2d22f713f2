// macOS has no affinity and no quota: every thread may run anywhere.

#include "base/os/threads.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "base/os/macos/sysctl.h"

namespace sardonyx::os {
namespace {

int processor_count() { return std::max(sysctl_number("hw.logicalcpu"), 1); }

}  // namespace

std::vector<int> thread_processors() {
  std::vector<int> processors(processor_count());
  std::iota(processors.begin(), processors.end(), 0);
  return processors;
}

std::vector<int> process_processors() { return thread_processors(); }

// Every step would wait for the tasks that an efficiency core has taken. The fastest level is the first.
int cpu_budget() {
  int cores = 0;
  for (int level = 0; level < sysctl_number("hw.nperflevels"); ++level) {
    if (level == 0 || sysctl_text(format("hw.perflevel{}.name", level)) == "Performance")
      cores += sysctl_number(format("hw.perflevel{}.physicalcpu", level));
  }
  return cores > 0 ? cores : std::max(sysctl_number("hw.physicalcpu"), 1);
}

bool pin(std::thread& /*thread*/, const std::vector<int>& processors) {
  return std::ranges::any_of(processors, [](int processor) { return processor < processor_count(); });
}

void spread(std::thread& /*thread*/, int /*number*/) {}

}  // namespace sardonyx::os
