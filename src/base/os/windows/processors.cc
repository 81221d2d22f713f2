#include "base/os/windows/processors.h"

#include <algorithm>
#include <bit>

namespace sardonyx::os::windows {
namespace {

/// One for each group.
using Masks = std::vector<std::uint64_t>;

Masks process_masks(const ProcessorAnswers& answers) {
  Masks masks = answers.groups;
  const std::size_t own = answers.callers_group;
  if (own >= masks.size()) return masks;
  const bool is_narrowed = answers.process_mask != 0 && answers.process_mask != masks[own];
  if (is_narrowed) masks[own] &= answers.process_mask;
  for (std::size_t group = 0; group < masks.size(); ++group) {
    // Windows 10 puts every process in one group, so there only a narrower mask shows that somebody has
    // chosen.
    const bool is_open =
        answers.threads_span_groups ? std::ranges::count(answers.process_groups, group) > 0 : !is_narrowed;
    if (group != own && !is_open) masks[group] = 0;
  }
  return masks;
}

Masks allowed_masks(const ProcessorAnswers& answers) {
  const Masks of_process = process_masks(answers);
  Masks in_job(of_process.size());
  for (const auto& [group, mask] : answers.job_masks) {
    if (group < in_job.size()) in_job[group] |= of_process[group] & mask;
  }
  return in_job != Masks(in_job.size()) ? in_job : of_process;
}

/// Each active processor, at the position of its number.
std::vector<GroupMask> numbered_processors(const ProcessorAnswers& answers) {
  std::vector<GroupMask> processors;
  for (std::size_t group = 0; group < answers.groups.size(); ++group) {
    for (std::uint64_t rest = answers.groups[group]; rest != 0; rest &= rest - 1)
      processors.push_back({static_cast<std::uint16_t>(group), rest & -rest});
  }
  return processors;
}

bool meets(const GroupMask& some, const Masks& masks) {
  return some.group < masks.size() && (masks[some.group] & some.mask) != 0;
}

/// Those with a processor in `masks`. A processor of no known core counts as one.
std::vector<GroupMask> cores_among(Masks masks, const ProcessorAnswers& answers) {
  std::vector<GroupMask> cores;
  const auto take = [&](const GroupMask& core) {
    if (!meets(core, masks)) return;
    masks[core.group] &= ~core.mask;
    cores.push_back(core);
  };
  std::ranges::for_each(answers.cores, take);
  std::ranges::for_each(numbered_processors(answers), take);
  return cores;
}

/// In ten-thousandths of the whole machine. A weight or a soft cap lets a job use what is idle.
std::optional<std::int64_t> job_cap(const ProcessorAnswers& answers) {
  constexpr std::uint32_t kEnabled = 0x1, kByWeight = 0x2, kHardCap = 0x4, kLeastAndMost = 0x10;
  const std::uint32_t flags = answers.job_rate_flags;
  if ((flags & kEnabled) == 0 || (flags & kByWeight) != 0) return std::nullopt;
  if ((flags & kLeastAndMost) != 0) return answers.job_rate >> 16;
  return (flags & kHardCap) != 0 ? std::optional<std::int64_t>(answers.job_rate) : std::nullopt;
}

}  // namespace

std::vector<int> allowed_processors(const ProcessorAnswers& answers) {
  const Masks masks = allowed_masks(answers);
  const std::vector<GroupMask> processors = numbered_processors(answers);
  std::vector<int> allowed;
  for (int number = 0; number < std::ssize(processors); ++number) {
    if (meets(processors[number], masks)) allowed.push_back(number);
  }
  return allowed;
}

int cpu_budget(const ProcessorAnswers& answers) {
  std::int64_t budget = std::ssize(cores_among(allowed_masks(answers), answers));
  // Rounded down, since a pool that outruns its cap is stopped in the middle of a run. But the cap was
  // rounded down too: two of 24 processors are 833.
  if (const std::optional<std::int64_t> cap = job_cap(answers))
    budget = std::min<std::int64_t>(budget, (*cap + 1) * std::ssize(numbered_processors(answers)) / 10'000);
  return static_cast<int>(std::max<std::int64_t>(budget, 1));
}

std::optional<GroupMask> affinity_for(const std::vector<int>& processors, const ProcessorAnswers& answers) {
  const Masks allowed = allowed_masks(answers);
  const std::vector<GroupMask> numbered = numbered_processors(answers);
  Masks chosen(allowed.size());
  for (const int number : processors) {
    if (number >= 0 && number < std::ssize(numbered) && meets(numbered[number], allowed))
      chosen[numbered[number].group] |= numbered[number].mask;
  }
  const auto most =
      std::ranges::max_element(chosen, {}, [](std::uint64_t mask) { return std::popcount(mask); });
  if (most == chosen.end() || *most == 0) return std::nullopt;
  return GroupMask{static_cast<std::uint16_t>(most - chosen.begin()), *most};
}

std::optional<GroupMask> place_of_thread(int number, const ProcessorAnswers& answers) {
  const Masks allowed = allowed_masks(answers);
  std::vector<GroupMask> cores = cores_among(allowed, answers);
  if (answers.threads_span_groups || cores.empty()) return std::nullopt;
  std::ranges::sort(cores, {}, [&](const GroupMask& core) {
    return (core.group + allowed.size() - answers.callers_group) % allowed.size();
  });
  const std::uint16_t group = cores[number % cores.size()].group;
  if (group == answers.callers_group) return std::nullopt;
  return GroupMask{group, allowed[group]};
}

}  // namespace sardonyx::os::windows
