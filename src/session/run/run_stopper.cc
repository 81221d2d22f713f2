#include "session/run/run_stopper.h"

#include "base/os/clock.h"

namespace sardonyx {

RunStopper::RunStopper(const RunOptions& options) : options_(options), deadline_(options.deadline) {
  if (!options.timeout) return;
  constexpr std::chrono::steady_clock::duration kLongest =
      std::chrono::years(30);  // More may overflow the clock.
  const auto end = std::chrono::steady_clock::now() + std::min(*options.timeout, kLongest);
  deadline_ = std::min(deadline_.value_or(end), end);
}

void RunStopper::check(bool on_caller) {
  if (options_.terminate != nullptr && options_.terminate->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kFail, "the run was stopped by its terminate flag");
  }
  if (deadline_ && std::chrono::steady_clock::now() >= *deadline_) {
    fail(ErrorCode::kFail, "the run was stopped at its deadline");
  }
  if (!on_caller || !options_.poll) return;
  constexpr std::chrono::milliseconds kPollInterval{20};
  const std::chrono::nanoseconds now = os::coarse_now();
  if (now < next_poll_) return;
  if (next_poll_.count() != 0) options_.poll();
  next_poll_ = os::coarse_now() + kPollInterval;
}

}  // namespace sardonyx
