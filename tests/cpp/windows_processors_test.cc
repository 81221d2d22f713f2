// What Windows' answers mean for a pool. They are made up from Microsoft's documentation, not recorded.

#include <gtest/gtest.h>

#include <map>

#include "base/os/windows/processors.h"

namespace sardonyx::os::windows {
namespace {

using Numbers = std::vector<int>;
using Counts = std::map<int, int>;

constexpr std::uint64_t kAll = ~std::uint64_t{0};
constexpr std::uint32_t kHardCap = 0x1 | 0x4;

/// A process on Windows 10 that nobody has restricted, with two processors to a core.
ProcessorAnswers machine(const Numbers& group_sizes, std::uint16_t callers_group = 0) {
  ProcessorAnswers answers{.callers_group = callers_group};
  for (const int size : group_sizes) {
    for (int first = 0; first < size; first += 2)
      answers.cores.push_back({static_cast<std::uint16_t>(answers.groups.size()), std::uint64_t{3} << first});
    answers.groups.push_back(kAll >> (64 - size));
  }
  answers.process_mask = answers.groups[callers_group];
  return answers;
}

ProcessorAnswers on_windows_11(ProcessorAnswers answers, std::vector<std::uint16_t> process_groups) {
  answers.threads_span_groups = true;
  answers.process_groups = std::move(process_groups);
  return answers;
}

/// How many of a pool's threads end up in each group.
Counts threads_by_group(int threads, const ProcessorAnswers& answers) {
  Counts counts{{answers.callers_group, 1}};
  for (int number = 1; number < threads; ++number)
    ++counts[place_of_thread(number, answers).value_or(GroupMask{answers.callers_group}).group];
  return counts;
}

TEST(WindowsProcessors, CountsTheCoresThatTheProcessMaskTouches) {
  ProcessorAnswers answers = machine({16});
  EXPECT_EQ(cpu_budget(answers), 8);
  answers.process_mask = 0b1001'0011;
  EXPECT_EQ(cpu_budget(answers), 3);
  EXPECT_EQ(allowed_processors(answers), (Numbers{0, 1, 4, 7}));
}

TEST(WindowsProcessors, CoresMayDifferInTheirProcessors) {
  const ProcessorAnswers hybrid{.groups = {0xFF},
                                .cores = {{0, 0x3}, {0, 0xC}, {0, 0x10}, {0, 0x20}, {0, 0x40}, {0, 0x80}},
                                .process_mask = 0xFF};
  EXPECT_EQ(cpu_budget(hybrid), 6);
}

TEST(WindowsProcessors, MissingAnswersLeaveABudget) {
  EXPECT_EQ(cpu_budget({}), 1);
  EXPECT_EQ(affinity_for({0}, {}), std::nullopt);
  EXPECT_EQ(place_of_thread(1, {}), std::nullopt);
  EXPECT_EQ(cpu_budget({.groups = {0xF}}), 4);
}

TEST(WindowsProcessors, Windows10FillsTheCallersGroupAndThenTheOthers) {
  const ProcessorAnswers answers = machine({64, 64, 16}, 1);
  EXPECT_EQ(cpu_budget(answers), 72);
  EXPECT_EQ(threads_by_group(32, answers), (Counts{{1, 32}}));
  EXPECT_EQ(threads_by_group(41, answers), (Counts{{0, 1}, {1, 32}, {2, 8}}));
  EXPECT_EQ(threads_by_group(144, answers), (Counts{{0, 64}, {1, 64}, {2, 16}}));
  EXPECT_EQ(place_of_thread(32, answers), (GroupMask{2, 0xFFFF}));
}

TEST(WindowsProcessors, OurOwnThreadsInOtherGroupsChangeNothing) {
  ProcessorAnswers answers = machine({48, 48});
  const Numbers before = allowed_processors(answers);
  answers.process_mask = 0;
  EXPECT_EQ(allowed_processors(answers), before);
  EXPECT_EQ(cpu_budget(answers), 48);
}

TEST(WindowsProcessors, ANarrowedProcessStaysInItsGroup) {
  ProcessorAnswers answers = machine({48, 48}, 1);
  answers.process_mask = 0xF0;
  for (const ProcessorAnswers& each : {answers, on_windows_11(answers, {1})}) {
    EXPECT_EQ(allowed_processors(each), (Numbers{52, 53, 54, 55}));
    EXPECT_EQ(threads_by_group(8, each), (Counts{{1, 8}}));
  }
}

TEST(WindowsProcessors, Windows11SpreadsThreadsItself) {
  const ProcessorAnswers answers = on_windows_11(machine({64, 64}), {0, 1});
  EXPECT_EQ(cpu_budget(answers), 64);
  EXPECT_EQ(place_of_thread(40, answers), std::nullopt);
  EXPECT_EQ(cpu_budget(on_windows_11(answers, {0})), 32);
}

TEST(WindowsProcessors, AJobsAffinityBindsInEveryGroup) {
  ProcessorAnswers answers = machine({64, 64, 64});
  answers.job_masks = {{0, kAll}, {2, 0xF}, {7, kAll}};
  EXPECT_EQ(cpu_budget(answers), 34);
  EXPECT_EQ(place_of_thread(33, answers), (GroupMask{2, 0xF}));
  EXPECT_EQ(affinity_for({64}, answers), std::nullopt);
  answers.job_masks = {{0, 0}};
  EXPECT_EQ(cpu_budget(answers), 96);
}

TEST(WindowsProcessors, AJobsCapIsAShareOfTheWholeMachine) {
  ProcessorAnswers answers = machine({24});
  const auto budget = [&](std::uint32_t flags, std::uint32_t rate) {
    answers.job_rate_flags = flags;
    answers.job_rate = rate;
    return cpu_budget(answers);
  };
  for (std::uint32_t cpus = 1; cpus <= 12; ++cpus)
    EXPECT_EQ(budget(kHardCap, cpus * 10'000 / 24), static_cast<int>(cpus));
  EXPECT_EQ(budget(kHardCap, 1458), 3);  // Three and a half.
  EXPECT_EQ(budget(kHardCap, 1), 1);
  EXPECT_EQ(budget(kHardCap, 10'000), 12);
  EXPECT_EQ(budget(0x1 | 0x10, 2500U << 16 | 100), 6);  // At most 25%, and at least 1%.
  EXPECT_EQ(budget(0x1, 2500), 12);                     // Soft.
  EXPECT_EQ(budget(kHardCap | 0x2, 5), 12);             // A weight.
  EXPECT_EQ(budget(0x4, 2500), 12);                     // Not enabled.
  answers.process_mask = 0xFF;
  EXPECT_EQ(budget(kHardCap, 1250), 3);
}

TEST(WindowsProcessors, PinningCountsThroughTheGroups) {
  ProcessorAnswers answers = machine({40, 40});
  EXPECT_EQ(affinity_for({39}, answers), (GroupMask{0, std::uint64_t{1} << 39}));
  EXPECT_EQ(affinity_for({40, 42}, answers), (GroupMask{1, 0b101}));
  EXPECT_EQ(affinity_for({39, 40, 41}, answers), (GroupMask{1, 0b11}));
  EXPECT_EQ(affinity_for({80}, answers), std::nullopt);
  answers.process_mask = 0b110;
  EXPECT_EQ(affinity_for({0, 1, 40, 41}, answers), (GroupMask{0, 0b10}));
}

}  // namespace
}  // namespace sardonyx::os::windows
