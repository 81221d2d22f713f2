#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "base/machine_limits.h"
#include "providers/vulkan/plan.h"

namespace sardonyx::vulkan {

/// What timing has shown of one device. Any thread may ask.
class Timings {
 public:
  explicit Timings(Device& device) : device_(device) {}

  /// Which of several ways to do the same work is the fastest. All that they read is one buffer of
  /// `read_bytes`, whose contents must not matter, and all that they write is another.
  ///
  /// The answer is remembered, by the first candidate's parameters. There is none if memory is short, or once
  /// a second has gone into such questions.
  std::optional<size_t> fastest_of(std::span<const Dispatch> candidates, int64_t read_bytes,
                                   int64_t written_bytes);

 private:
  Device& device_;
  std::mutex mutex_;
  std::map<std::vector<uint32_t>, std::optional<size_t>> winners_;
  std::chrono::steady_clock::duration spent_ = {};
};

/// Its best float32 arithmetic, and its best reading of far more memory than its caches hold. Takes a few
/// seconds.
MachineLimits measure_limits(Device& device);

}  // namespace sardonyx::vulkan
