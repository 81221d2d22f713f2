#include "ops/text/regex_automaton.h"

#include <algorithm>
#include <map>

#include "ops/text/unicode.h"

namespace sardonyx::text {

class Automaton::Builder {
 public:
  explicit Builder(const Regex& regex) : regex_(regex), reached_(regex.program.size() + 1) {}

  std::optional<Automaton> build() {
    find_classes();
    position_of({"", {}});
    position_of({"", {0}});
    // A row may add states.
    for (size_t done = 0; done < states_.size();) {
      if (!add_row(*states_[done++])) return std::nullopt;
    }
    return std::move(automaton_);
  }

 private:
  using Operation = Regex::Operation;
  /// What stands for the character before, and the instructions that follow those which consumed it.
  using State = std::pair<std::string_view, std::vector<int>>;

  static constexpr int64_t kMostWork = 1 << 20;

  /// Assertions know only three kinds of character.
  static std::string_view stand_in(char32_t code) {
    return code == '\n' ? "\n" : code < 128 && is_word_character(static_cast<char>(code)) ? "a" : " ";
  }

  void find_classes() {
    std::vector<char32_t>& starts = automaton_.class_starts_;
    starts.push_back(0);
    for (char32_t code = 1; code < 128; ++code) {
      if (stand_in(code) != stand_in(code - 1)) starts.push_back(code);
    }
    for (const Regex::CharacterSet& set : regex_.sets) {
      for (const auto& [first, last] : set.ranges) starts.insert(starts.end(), {first, last + 1});
    }
    std::ranges::sort(starts);
    starts.erase(std::ranges::unique(starts).begin(), starts.end());
    for (char32_t code = 0; code < 128; ++code)
      automaton_.ascii_classes_[code] = std::ranges::upper_bound(starts, code) - starts.begin() - 1;
  }

  uint32_t position_of(State state) {
    if (state.second.empty()) state.first = "";
    const size_t position = states_.size() * (automaton_.class_starts_.size() + 1);
    const auto [entry, is_new] = positions_.try_emplace(std::move(state), position);
    if (is_new) states_.push_back(&entry->first);
    return entry->second;
  }

  /// The instructions that consume, and the end of the program, as far as they can be reached in front of
  /// `next`. They are in order.
  std::vector<int> closure(const State& state, std::string_view next) {
    const std::string text = std::string(state.first).append(next);
    std::vector<int> found;
    std::vector<int> pending = state.second;
    for (++visit_; !pending.empty(); ++work_) {
      const int at = pending.back();
      pending.pop_back();
      if (std::exchange(reached_[at], visit_) == visit_) continue;
      if (at == std::ssize(regex_.program) || regex_.program[at].operation == Operation::kConsume) {
        found.push_back(at);
        continue;
      }
      const auto [operation, argument] = regex_.program[at];
      if (operation == Operation::kFork || operation == Operation::kJump) pending.push_back(at + argument);
      if (operation == Operation::kFork ||
          (operation != Operation::kJump && holds(operation, text, state.first.size())))
        pending.push_back(at + 1);
    }
    std::ranges::sort(found);
    return found;
  }

  /// False once the work is too much.
  bool add_row(const State& state) {
    const auto end = static_cast<int>(regex_.program.size());
    std::string_view kind;
    std::vector<int> ready;
    for (const char32_t code : automaton_.class_starts_) {
      if (std::exchange(kind, stand_in(code)) != stand_in(code)) ready = closure(state, kind);
      std::vector<int> next;
      for (const int at : ready) {
        if (at != end && regex_.sets[regex_.program[at].argument].contains(code)) next.push_back(at + 1);
      }
      automaton_.table_.push_back(position_of({kind, std::move(next)}));
      work_ += 16 + std::ssize(ready);
      if (work_ > kMostWork) return false;
    }
    automaton_.table_.push_back(std::ranges::binary_search(closure(state, ""), end) ? 1 : 0);
    return true;
  }

  const Regex& regex_;
  Automaton automaton_;
  std::map<State, uint32_t> positions_;
  /// In the order of their rows.
  std::vector<const State*> states_;
  /// For each instruction, the closure that last reached it.
  std::vector<int> reached_;
  int visit_ = 0;
  int64_t work_ = 0;
};

std::optional<Automaton> Automaton::of(const Regex& regex) { return Builder(regex).build(); }

bool Automaton::matches_whole(std::string_view text, StopChecks& checks) const {
  constexpr size_t kPiece = 1 << 16;
  size_t state = class_starts_.size() + 1;
  for (size_t position = 0; position < text.size() && state != 0;) {
    const size_t end = std::min(text.size(), position + kPiece);
    checks.count(8 * static_cast<int64_t>(end - position));
    while (position < end && state != 0) {
      const auto [code, length] = decode(text, position);
      const size_t column = code < ascii_classes_.size()
                                ? ascii_classes_[code]
                                : std::ranges::upper_bound(class_starts_, code) - class_starts_.begin() - 1;
      state = table_[state + column];
      position += length;
    }
  }
  return table_[state + class_starts_.size()] != 0;
}

}  // namespace sardonyx::text
