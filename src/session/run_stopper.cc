#include "session/run_stopper.h"

#include "base/os/clock.h"

namespace sardonyx {

void RunStopper::check(bool on_caller) {
  if (options_.terminate != nullptr && options_.terminate->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kFail, "the run was stopped by its terminate flag");
  }
  if (options_.deadline && std::chrono::steady_clock::now() >= *options_.deadline) {
    fail(ErrorCode::kFail, "the run was stopped at its deadline");
  }
  if (!on_caller || !poll_) return;
  constexpr std::chrono::milliseconds kPollInterval{20};
  const std::chrono::nanoseconds now = os::coarse_now();
  if (now < next_poll_) return;
  if (next_poll_.count() != 0) poll_();
  next_poll_ = os::coarse_now() + kPollInterval;
}

}  // namespace sardonyx
