#pragma once

#include <cstdint>
#include <optional>

namespace sardonyx {

/// Weights that lie in a file of the cache, which may be damaged while a session uses it.
class MappedWeights {
 public:
  virtual ~MappedWeights() = default;

  /// As in `cache::Entry`.
  virtual std::optional<std::uint64_t> sound_state() const = 0;
  virtual bool is_still(std::uint64_t state) const = 0;
};

/// Ends a run that may have read other weights than the model's. It is no `Error`: the session runs again.
struct ChangedWeights {};

/// Spans one run. Throws `ChangedWeights` at once if they are damaged.
class WeightWatch {
 public:
  /// Null stands for weights in the process's own memory.
  explicit WeightWatch(const MappedWeights* weights) : weights_(weights) {
    if (weights_ == nullptr) return;
    const std::optional<std::uint64_t> state = weights_->sound_state();
    if (!state) throw ChangedWeights{};
    state_ = *state;
  }

  /// Throws unless all that has been read so far counts.
  void check() const {
    if (weights_ != nullptr && !weights_->is_still(state_)) throw ChangedWeights{};
  }

 private:
  const MappedWeights* weights_;
  std::uint64_t state_ = 0;
};

}  // namespace sardonyx
