#include "providers/vulkan/timing.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "providers/vulkan/submissions.h"

namespace sardonyx::vulkan {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Memory that counts against the caller's cap, as a tensor's does.
struct Scratch {
  Scratch(Device& device, int64_t bytes)
      : address(device.tensors->allocate(static_cast<size_t>(bytes))),
        span(device.tensors->span_at(address.get(), bytes)) {}

  std::shared_ptr<void> address;
  Span span;
};

class Trials {
 public:
  Trials(Device& device, int64_t read_bytes, int64_t written_bytes)
      : device_(device),
        read_(device, read_bytes),
        written_(device, written_bytes),
        submissions_(device, workspace_) {}

  /// The time of one run among `repeats`.
  Clock::duration time(const Dispatch& dispatch, int64_t repeats) {
    Command command{device_.pipeline(dispatch.shader, dispatch.constants.bits()),
                    std::vector(dispatch.reads.size(), read_.span),
                    dispatch.reads.size(),
                    dispatch.parameters.bits(),
                    {0, 0, static_cast<uint32_t>(dispatch.groups), 1}};
    command.spans.push_back(written_.span);
    std::vector<std::shared_ptr<KeptCommand>> runs(repeats);
    for (std::shared_ptr<KeptCommand>& run : runs) keep(run, command);
    const Clock::time_point start = Clock::now();
    for (const std::shared_ptr<KeptCommand>& run : runs) submissions_.add(run);
    submissions_.finish();
    return (Clock::now() - start) / repeats;
  }

 private:
  Device& device_;
  Scratch read_;
  Scratch written_;
  Workspace workspace_;
  Submissions submissions_;
};

std::optional<size_t> race(Trials& trials, std::span<const Dispatch> candidates, Clock::time_point deadline) {
  // A trial must outlast the jitter of a submission. Rounds alternate, since a card's clock rises under load.
  constexpr Clock::duration kTrial = 1ms;
  constexpr int64_t kMostRepeats = 32;
  constexpr int kRounds = 3;
  std::vector<Clock::duration> best(candidates.size(), Clock::duration::max());
  int64_t repeats = 1;
  for (int round = 0; round < kRounds && (round == 0 || Clock::now() < deadline); ++round) {
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (round == 0 && Clock::now() >= deadline) return std::nullopt;
      best[i] = std::min(best[i], trials.time(candidates[i], repeats));
    }
    repeats = std::clamp<int64_t>(kTrial / (std::ranges::min(best) + 1us), 1, kMostRepeats);
  }
  return std::ranges::min_element(best) - best.begin();
}

}  // namespace

std::optional<size_t> Timings::fastest_of(std::span<const Dispatch> candidates, int64_t read_bytes,
                                          int64_t written_bytes) {
  constexpr Clock::duration kBudget = 1s;
  const std::scoped_lock lock(mutex_);
  const std::vector<uint32_t>& key = candidates.front().parameters.bits();
  if (const auto known = winners_.find(key); known != winners_.end()) return known->second;
  if (spent_ >= kBudget) return std::nullopt;

  // Compiling is left out of the budget: it happens once, and a pipeline is of use afterwards.
  for (const Dispatch& candidate : candidates) device_.pipeline(candidate.shader, candidate.constants.bits());
  std::optional<Trials> trials;
  try {
    trials.emplace(device_, read_bytes, written_bytes);
  } catch (const Error&) {
    return std::nullopt;  // The work itself may need less memory.
  }
  const Clock::time_point start = Clock::now();
  const std::optional<size_t> winner = race(*trials, candidates, start + kBudget - spent_);
  spent_ += Clock::now() - start;
  return winners_[key] = winner;
}

MachineLimits measure_limits(Device& device) {
  constexpr int64_t kGroupBytes = int64_t{16} * code::kGroupSize * code::kTrialVectors;
  // Every device takes this many workgroups in a row.
  constexpr int64_t kMostGroups = 1 << 14;
  const int64_t memory_groups = std::min(device.largest_binding() / kGroupBytes, kMostGroups);
  Trials trials(device, 4, memory_groups * kGroupBytes);
  const auto dispatch = [](int trial, int64_t groups) {
    return Dispatch{shaders::limits, {trial}, {0.5F, -1.0F}, {}, {}, groups};
  };
  // The best of half a second, since a card's clock rises under load.
  const auto groups_per_second = [&](int trial, int64_t groups) {
    std::chrono::duration<double> best = trials.time(dispatch(trial, groups), 1);
    for (const Clock::time_point end = Clock::now() + 500ms; Clock::now() < end;) {
      const auto repeats = std::clamp<int64_t>(static_cast<int64_t>(20ms / best), 1, 64);
      best = std::min<decltype(best)>(best, trials.time(dispatch(trial, groups), repeats));
    }
    return static_cast<double>(groups) / best.count();
  };

  trials.time(dispatch(code::kTrialFill, memory_groups), 1);
  trials.time(dispatch(code::kTrialOfSums, 1), 1);  // Some drivers compile on first use.
  int64_t groups = 16;
  while (groups < kMostGroups && trials.time(dispatch(code::kTrialOfSums, groups), 1) < 20ms) groups *= 2;
  return {groups_per_second(code::kTrialOfSums, groups) * 2 * code::kGroupSize * code::kTrialMultiplyAdds,
          groups_per_second(code::kTrialOfReads, memory_groups) * kGroupBytes};
}

}  // namespace sardonyx::vulkan
