#include <algorithm>

#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace sardonyx::text {
namespace {

using Operation = Regex::Operation;

bool is_word_at(std::string_view text, size_t position) {
  return position < text.size() && is_word_character(text[position]);
}

}  // namespace

bool holds(Operation assertion, std::string_view text, size_t position) {
  switch (assertion) {
    case Operation::kTextStart:
      return position == 0;
    case Operation::kTextEnd:
      return position == text.size();
    case Operation::kLineStart:
      return position == 0 || text[position - 1] == '\n';
    case Operation::kLineEnd:
      return position == text.size() || text[position] == '\n';
    default:
      const bool is_boundary = (position > 0 && is_word_at(text, position - 1)) != is_word_at(text, position);
      return is_boundary == (assertion == Operation::kWordBoundary);
  }
}

bool Regex::CharacterSet::contains(char32_t code) const {
  if (code < ascii.size()) return ascii[code];
  const auto range = std::ranges::lower_bound(ranges, code, {}, &std::pair<char32_t, char32_t>::second);
  return range != ranges.end() && range->first <= code;
}

Matcher::Matcher(const Regex& regex, Workspace& workspace)
    : regex_(regex),
      checks_(workspace),
      current_(workspace.scratch<Thread>(std::ssize(regex.program))),
      next_(workspace.scratch<Thread>(std::ssize(regex.program))),
      pending_(workspace.scratch<int>(std::ssize(regex.program))),
      reached_(workspace.scratch<uint64_t>(std::ssize(regex.program))) {
  std::fill_n(reached_, regex.program.size(), 0);
}

bool Matcher::matches_whole(std::string_view text) {
  const std::optional<Span> match = run(text, 0, true);
  return match && match->end == text.size();
}

/// Follows whatever consumes nothing. The first thread to reach an instruction began earliest, and keeps it.
inline void Matcher::add_threads(Thread thread, std::string_view text, size_t position) {
  const int end = static_cast<int>(regex_.program.size());
  int pending = 0;
  for (int at = thread.instruction;;) {
    if (at == end) {
      if (!best_ || thread.begin <= best_->begin) best_ = Span{thread.begin, position};
    } else if (std::exchange(reached_[at], step_) != step_) {
      const auto [operation, argument] = regex_.program[at];
      if (operation == Operation::kFork) pending_[pending++] = at + argument;
      if (operation == Operation::kConsume) {
        next_[next_count_++] = {at, thread.begin};
      } else if (operation == Operation::kFork || operation == Operation::kJump ||
                 holds(operation, text, position)) {
        at += operation == Operation::kJump ? argument : 1;
        continue;
      }
    }
    if (pending == 0) return;
    at = pending_[--pending];
  }
}

std::optional<Matcher::Span> Matcher::run(std::string_view text, size_t from, bool anchored) {
  best_.reset();
  next_count_ = 0;
  ++step_;
  for (size_t position = from;;) {
    const bool may_begin = anchored ? position == from : !best_;
    if (may_begin) add_threads({0, position}, text, position);
    if (position == text.size() || (next_count_ == 0 && (anchored || best_))) return best_;
    ++step_;
    checks_.count(4 * std::ssize(regex_.program) + 20);

    std::swap(current_, next_);
    const int count = std::exchange(next_count_, 0);
    const Character character = decode(text, position);
    position += character.length;
    for (int i = 0; i < count && (!best_ || current_[i].begin <= best_->begin); ++i) {
      const auto [instruction, begin] = current_[i];
      if (regex_.sets[regex_.program[instruction].argument].contains(character.code)) {
        add_threads({instruction + 1, begin}, text, position);
      }
    }
  }
}

}  // namespace sardonyx::text
