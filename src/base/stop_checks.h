#pragma once

#include "base/workspace.h"

namespace sardonyx {

/// Lets a long serial loop notice a stop request within milliseconds, for the price of a subtraction.
class StopChecks {
 public:
  explicit StopChecks(const Workspace& workspace) : workspace_(&workspace) {}

  /// Counts work, roughly in processor cycles. Throws if the run has been told to stop.
  void count(int64_t cycles) {
    until_next_ -= cycles;
    if (until_next_ > 0) return;
    until_next_ = kInterval;
    workspace_->check_stop();
  }

  /// The comparison, counted: it makes a sort stoppable. This object must outlive it.
  template <class Less>
  auto counting(Less less, int64_t cycles = 10) {
    return [this, less, cycles](const auto& a, const auto& b) {
      count(cycles);
      return less(a, b);
    };
  }

 private:
  static constexpr int64_t kInterval = 1'000'000;

  const Workspace* workspace_;
  int64_t until_next_ = kInterval;
};

}  // namespace sardonyx
