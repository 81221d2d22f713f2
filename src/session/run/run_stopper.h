#pragma once

#include <chrono>
#include <optional>

#include "base/workspace.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// Stops one run on request, at its deadline, or when the caller's `poll` throws.
class RunStopper final : public StopSignal {
 public:
  explicit RunStopper(const RunOptions& options);

  bool is_needed() const { return options_.terminate != nullptr || deadline_ || options_.poll; }
  void check(bool on_caller) override;

 private:
  const RunOptions& options_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  std::chrono::nanoseconds next_poll_{0};
};

}  // namespace sardonyx
