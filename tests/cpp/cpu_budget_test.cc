#include "base/os/linux/cpu_budget.h"

#include "sample_tree.h"

namespace sardonyx::os {
namespace {

TEST_F(SampleTree, HasNoQuotaWhenEmpty) {
  EXPECT_EQ(cgroup_cpu_quota(root_), std::nullopt);
  EXPECT_EQ(physical_cores({0, 1, 2}, root_), 3);
}

TEST_F(SampleTree, TightestAncestorBindsInVersion2) {
  write("proc/self/cgroup", "0::/pods/web");
  write("sys/fs/cgroup/pods/web/cpu.max", "max 100000");
  EXPECT_EQ(cgroup_cpu_quota(root_), std::nullopt);
  write("sys/fs/cgroup/pods/cpu.max", "350000 100000");
  EXPECT_EQ(cgroup_cpu_quota(root_), 3);
  write("sys/fs/cgroup/pods/web/cpu.max", "20000 100000");
  EXPECT_EQ(cgroup_cpu_quota(root_), 1);
}

TEST_F(SampleTree, ContainerSeesItsVersion1GroupAsTheRoot) {
  write("proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cgroup_cpu_quota(root_), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(cgroup_cpu_quota(root_), 2);
}

TEST_F(SampleTree, SiblingThreadsAreOneCore) {
  for (const int processor : {0, 1, 2, 3}) {
    write("sys/devices/system/cpu/cpu" + std::to_string(processor) + "/topology/thread_siblings_list",
          processor % 2 == 0 ? "0,2" : "1,3");
  }
  EXPECT_EQ(physical_cores({0, 1, 2, 3}, root_), 2);
  EXPECT_EQ(physical_cores({0, 2}, root_), 1);
}

}  // namespace
}  // namespace sardonyx::os
