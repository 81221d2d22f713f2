#pragma once

#include <chrono>
#include <functional>

#include "base/workspace.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// Stops one run on request, at its deadline, or when the caller's `poll` throws.
class RunStopper final : public StopSignal {
 public:
  RunStopper(const RunOptions& options, const std::function<void()>& poll) : options_(options), poll_(poll) {}

  bool is_needed() const { return options_.terminate != nullptr || options_.deadline || poll_; }
  void check(bool on_caller) override;

 private:
  const RunOptions& options_;
  const std::function<void()>& poll_;
  std::chrono::nanoseconds next_poll_{0};
};

}  // namespace sardonyx
