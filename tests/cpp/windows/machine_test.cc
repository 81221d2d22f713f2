// What the system itself says of processors and devices. Wine has no DXCore, and without a display no DXGI.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <future>

#include "base/os/hardware.h"
#include "base/os/threads.h"
#include "base/os/windows/win32.h"

namespace sardonyx {
namespace {

TEST(Machine, ListsItsHardwareQuietly) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  const os::Hardware hardware = os::list_hardware();
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr(), "");

  ASSERT_FALSE(hardware.working.empty());
  const HardwareDevice& cpu = hardware.working[0];
  EXPECT_EQ(cpu.type, DeviceType::kCpu);
  EXPECT_NE(cpu.vendor, "");
  EXPECT_TRUE(cpu.metadata.contains("Description"));
  const auto has_luid = [](const HardwareDevice& device) { return device.metadata.contains("LUID"); };
  EXPECT_EQ(std::ranges::count_if(hardware.working, has_luid), std::ssize(hardware.working) - 1);
}

TEST(Machine, TheBudgetFollowsTheProcesssAffinity) {
  DWORD_PTR before = 0;
  DWORD_PTR system = 0;
  ASSERT_TRUE(GetProcessAffinityMask(GetCurrentProcess(), &before, &system));
  const std::vector<int> all = os::process_processors();
  EXPECT_GE(std::ssize(all), std::popcount(before));
  EXPECT_LE(os::cpu_budget(), std::ssize(all));

  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), std::bit_floor(before)));
  EXPECT_EQ(os::process_processors().size(), 1U);
  EXPECT_EQ(os::cpu_budget(), 1);
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), before));
  EXPECT_EQ(os::process_processors(), all);
}

TEST(Machine, PinsAThreadToTheLastProcessor) {
  std::promise<void> pinned;
  GROUP_AFFINITY affinity{};
  std::thread thread([&] {
    pinned.get_future().wait();
    GetThreadGroupAffinity(GetCurrentThread(), &affinity);
  });
  const int last = os::process_processors().back();
  EXPECT_FALSE(os::pin(thread, {last + 1}));
  EXPECT_TRUE(os::pin(thread, {last, last + 1}));
  pinned.set_value();
  thread.join();
  EXPECT_EQ(std::popcount(affinity.Mask), 1);
  EXPECT_EQ(affinity.Mask == 1 && affinity.Group == 0, last == 0);
}

}  // namespace
}  // namespace sardonyx
