#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/program.h"
#include "sardonyx/devices.h"

namespace sardonyx {

/// Collects the times of a session's steps and runs, from any number of callers.
class Profiler {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// One step, summed over its calls.
  struct Total {
    const Program::Step* step;
    /// Of its last call.
    std::string shapes = {};
    int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
    double bytes = 0;
  };

  static Time now() { return std::chrono::steady_clock::now(); }

  void record_step(const Program::Step& step, const Args& args, Time start);
  /// Something other than a step, such as "model_run", that ends now.
  void record_phase(std::string_view name, Time start, const CopiedBytes& copied = {});

  /// In order of first call. Steps that hold subgraphs are left out, since the steps inside count.
  std::vector<Total> totals() const;
  /// A Chrome trace with the events and fields of ONNX Runtime's.
  std::string trace() const;

 private:
  void add_event(std::string_view category, std::string_view name, Time start, Time end,
                 std::string_view details);

  const Time origin_ = now();
  mutable std::mutex mutex_;
  std::vector<std::string> events_;
  std::vector<Total> totals_;
  std::unordered_map<const Program::Step*, size_t> positions_;
};

}  // namespace sardonyx
