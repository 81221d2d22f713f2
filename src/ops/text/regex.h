#pragma once

// Regular expressions in RE2's syntax, over UTF-8. All ways through the pattern advance together, so a match
// takes time in proportion to the text's length times the pattern's, and no stack.

#include <bitset>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/stop_checks.h"

namespace sardonyx::text {

/// A compiled pattern. Running off its last instruction is a match.
struct Regex {
  /// Throws, naming the cause, for a pattern that is invalid, unsupported or too large.
  explicit Regex(std::string_view pattern);

  struct CharacterSet {
    /// Inclusive, sorted and disjoint.
    std::vector<std::pair<char32_t, char32_t>> ranges;
    std::bitset<128> ascii;

    bool contains(char32_t code) const;
  };

  enum class Operation : uint8_t {
    kConsume,  ///< A character of the set `argument`.
    kFork,     ///< Goes on both here and `argument` instructions further.
    kJump,
    kTextStart,
    kTextEnd,
    kLineStart,
    kLineEnd,
    kWordBoundary,
    kNoWordBoundary,
  };
  struct Instruction {
    Operation operation;
    int argument = 0;
  };

  std::vector<Instruction> program;
  std::vector<CharacterSet> sets;
};

inline bool is_word_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/// Of an operation that neither consumes, forks nor jumps.
bool holds(Regex::Operation assertion, std::string_view text, size_t position);

/// Runs one pattern, in scratch memory that it takes once.
class Matcher {
 public:
  struct Span {
    size_t begin;
    size_t end;
  };

  Matcher(const Regex& regex, Workspace& workspace);

  bool matches_whole(std::string_view text);
  /// The longest of the leftmost matches that begin at `from` or later.
  std::optional<Span> search(std::string_view text, size_t from) { return run(text, from, false); }

 private:
  struct Thread {
    int instruction;
    size_t begin;
  };

  std::optional<Span> run(std::string_view text, size_t from, bool anchored);
  void add_threads(Thread thread, std::string_view text, size_t position);

  const Regex& regex_;
  StopChecks checks_;
  /// In the order of their beginnings.
  Thread* current_;
  Thread* next_;
  int next_count_ = 0;
  int* pending_;
  /// For each instruction, the step at which it was last reached.
  uint64_t* reached_;
  uint64_t step_ = 0;
  std::optional<Span> best_;
};

}  // namespace sardonyx::text
