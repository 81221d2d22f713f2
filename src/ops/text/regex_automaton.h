#pragma once

#include <array>

#include "ops/text/regex.h"

namespace sardonyx::text {

/// A pattern as a deterministic automaton, which takes one look-up for each character.
class Automaton {
 public:
  /// None if it would take more than a few milliseconds to make: the states can be exponentially many.
  static std::optional<Automaton> of(const Regex& regex);

  bool matches_whole(std::string_view text, StopChecks& checks) const;

 private:
  class Builder;

  /// Characters that the pattern cannot tell apart form a class, which is a range. These start the ranges.
  std::vector<char32_t> class_starts_;
  std::array<uint8_t, 128> ascii_classes_ = {};
  /// A state is the position of its row, which holds the next state for each class, and then whether a text
  /// may end here. Nothing leads out of the first row; matching starts from the second.
  std::vector<uint32_t> table_;
};

}  // namespace sardonyx::text
