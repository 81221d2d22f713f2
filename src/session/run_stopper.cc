#include "session/run_stopper.h"

#include <ctime>

namespace sardonyx {
namespace {

/// A clock that is right to a few milliseconds, and cheap enough to read before every step.
std::chrono::nanoseconds coarse_now() {
#ifdef CLOCK_MONOTONIC_COARSE
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
#else
  return std::chrono::steady_clock::now().time_since_epoch();
#endif
}

}  // namespace

void RunStopper::check(bool on_caller) {
  if (options_.terminate != nullptr && options_.terminate->load(std::memory_order_relaxed)) {
    fail(ErrorCode::kFail, "the run was stopped by its terminate flag");
  }
  if (options_.deadline && std::chrono::steady_clock::now() >= *options_.deadline) {
    fail(ErrorCode::kFail, "the run was stopped at its deadline");
  }
  if (!on_caller || !poll_) return;
  constexpr std::chrono::milliseconds kPollInterval{20};
  const std::chrono::nanoseconds now = coarse_now();
  if (now < next_poll_) return;
  if (next_poll_.count() != 0) poll_();
  next_poll_ = coarse_now() + kPollInterval;
}

}  // namespace sardonyx
