#include <algorithm>
#include <charconv>
#include <map>

#include "ops/text/regex.h"
#include "ops/text/unicode.h"

namespace sardonyx::text {
namespace {

using Operation = Regex::Operation;
/// Jumps are relative, so pieces of a program can be joined and repeated as they are.
using Code = std::vector<Regex::Instruction>;
using Ranges = std::vector<std::pair<char32_t, char32_t>>;

constexpr size_t kLongestPattern = 1 << 16;
constexpr size_t kMostInstructions = 1 << 16;
constexpr int64_t kMostFoldedCharacters = 1 << 22;
constexpr int kMostNesting = 200;
constexpr int kMostRepeats = 1000;
constexpr int kUnbounded = -1;

/// The ASCII classes, each as pairs of first and last character.
std::optional<std::string_view> named_class(std::string_view name) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, std::string_view> kClasses[] = {
      {"d", "09"},           {"s", "\t\n\f\r  "},   {"w", "09AZ__az"},   {"alnum", "09AZaz"},
      {"alpha", "AZaz"},     {"ascii", "\0\x7F"sv}, {"blank", "\t\t  "}, {"cntrl", "\0\x1F\x7F\x7F"sv},
      {"digit", "09"},       {"graph", "!~"},       {"lower", "az"},     {"print", " ~"},
      {"punct", "!/:@[`{~"}, {"space", "\t\r  "},   {"upper", "AZ"},     {"word", "09AZ__az"},
      {"xdigit", "09AFaf"}};
  for (const auto& [known, pairs] : kClasses) {
    if (known == name) return pairs;
  }
  return {};
}

constexpr char32_t kLastCased = 0x1E943;

/// One character for all that differ in case alone. Turkish's dotted and dotless I stand by themselves.
char32_t folded(char32_t code) {
  return code == U'\u0130' || code == U'\u0131' ? code : to_case(Case::kLower, to_case(Case::kUpper, code));
}

/// By the folded character, those that are neither it nor its upper case, such as the Kelvin sign.
const std::multimap<char32_t, char32_t>& further_forms() {
  static const auto* const forms = [] {
    auto* found = new std::multimap<char32_t, char32_t>;
    for (char32_t code = 0; code <= kLastCased; ++code) {
      const char32_t lower = folded(code);
      if (code != lower && code != to_case(Case::kUpper, lower)) found->emplace(lower, code);
    }
    return found;
  }();
  return *forms;
}

Ranges normalized(Ranges ranges) {
  std::sort(ranges.begin(), ranges.end());
  Ranges merged;
  for (const auto& range : ranges) {
    if (merged.empty() || range.first > merged.back().second + 1) merged.push_back(range);
    merged.back().second = std::max(merged.back().second, range.second);
  }
  return merged;
}

Ranges complement(const Ranges& ranges) {
  Ranges gaps;
  char32_t next = 0;
  for (const auto& [first, last] : normalized(ranges)) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  if (next <= kLastCharacter) gaps.emplace_back(next, kLastCharacter);
  return gaps;
}

class Compiler {
 public:
  Compiler(std::string_view pattern, std::vector<Regex::CharacterSet>& sets)
      : pattern_(pattern), rest_(pattern), sets_(sets) {}

  Code run() {
    require(pattern_.size() <= kLongestPattern, "the pattern is longer than the limit of {} bytes",
            kLongestPattern);
    Code code = alternatives(0);
    if (!rest_.empty()) refuse("it has an unmatched ')'");
    return code;
  }

 private:
  struct Flags {
    bool ignore_case = false;
    bool multiline = false;
    bool dot_takes_newline = false;
  };
  struct Repeats {
    int least;
    int most;
  };

  [[noreturn]] void refuse(std::string_view reason) const {
    fail("the pattern '{}' cannot be used: {}", pattern_.substr(0, 200), reason);
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t take_character() {
    if (rest_.empty()) refuse("it ends too early");
    const auto [code, length] = decode(rest_, 0);
    if (code == kReplacement && length == 1) refuse("it is not valid UTF-8");
    rest_.remove_prefix(length);
    return code;
  }

  /// Of at most `most_digits` digits; -1 if there is none.
  int64_t take_number(int base, size_t most_digits) {
    uint32_t number = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    if (error != std::errc()) return -1;
    rest_.remove_prefix(end - rest_.data());
    return number;
  }

  void append(Code& code, const Code& more) const {
    if (code.size() + more.size() > kMostInstructions) refuse("it is too large");
    code.insert(code.end(), more.begin(), more.end());
  }
  static int length(const Code& code) { return static_cast<int>(code.size()); }

  Code alternatives(int depth) {
    if (depth > kMostNesting) refuse("its groups nest too deeply");
    Code code;
    std::vector<int> exits;
    Code choice = sequence(depth);
    while (take("|")) {
      code.push_back({Operation::kFork, length(choice) + 2});
      append(code, choice);
      exits.push_back(length(code));
      code.push_back({Operation::kJump});
      choice = sequence(depth);
    }
    append(code, choice);
    for (const int exit : exits) code[exit].argument = length(code) - exit;
    return code;
  }

  Code sequence(int depth) {
    Code code;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      if (take_repeats()) refuse("it repeats nothing, or repeats a repetition");
      const Code item = take("\\Q") ? quoted(code) : atom(depth);
      const std::optional<Repeats> repeats = take_repeats();
      // The longest match is wanted, so a lazy repetition is like any other.
      if (repeats) take("?");
      append(code, repeats ? repeated(item, *repeats) : item);
    }
    return code;
  }

  /// Appends the characters up to `\E`, except the last: that one may be repeated.
  Code quoted(Code& code) {
    Code last;
    while (!rest_.empty() && !take("\\E")) append(code, std::exchange(last, literal(take_character())));
    return last;
  }

  std::optional<Repeats> take_repeats() {
    if (take("*")) return Repeats{0, kUnbounded};
    if (take("+")) return Repeats{1, kUnbounded};
    if (take("?")) return Repeats{0, 1};
    const std::string_view start = rest_;
    if (const int64_t least = take("{") ? take_number(10, 9) : -1; least >= 0) {
      const int64_t most = take(",") ? take_number(10, 9) : least;
      if (take("}")) {
        if (std::max(least, most) > kMostRepeats || (most != kUnbounded && most < least)) {
          refuse("a repetition's counts must be in order and at most 1000");
        }
        return Repeats{static_cast<int>(least), static_cast<int>(most)};
      }
    }
    rest_ = start;  // Any other brace stands for itself.
    return {};
  }

  Code repeated(const Code& item, Repeats repeats) const {
    Code code;
    for (int i = 0; i < repeats.least; ++i) append(code, item);
    if (repeats.most == kUnbounded) {
      if (repeats.least == 0) {
        code.push_back({Operation::kFork, length(item) + 2});
        append(code, item);
      }
      code.push_back({Operation::kFork, -length(item)});
    }
    for (int left = repeats.most - repeats.least; left > 0; --left) {
      code.push_back({Operation::kFork, left * (length(item) + 1)});
      append(code, item);
    }
    return code;
  }

  Code atom(int depth) {
    if (take("(")) return group(depth);
    if (take("[")) return consume(bracketed());
    if (take(".")) return consume(complement(flags_.dot_takes_newline ? Ranges{} : Ranges{{'\n', '\n'}}));
    if (take("^")) return {{flags_.multiline ? Operation::kLineStart : Operation::kTextStart}};
    if (take("$")) return {{flags_.multiline ? Operation::kLineEnd : Operation::kTextEnd}};
    if (take("\\A")) return {{Operation::kTextStart}};
    if (take("\\z")) return {{Operation::kTextEnd}};
    if (take("\\b")) return {{Operation::kWordBoundary}};
    if (take("\\B")) return {{Operation::kNoWordBoundary}};
    if (Ranges ranges; take_escaped_class(ranges)) return consume(ranges);
    return literal(take_literal());
  }

  Code group(int depth) {
    const Flags outer = flags_;
    if (take("?=") || take("?!") || take("?<=") || take("?<!")) refuse("lookaround is not supported");
    if (take("?P<") || take("?<")) {
      while (take_character() != '>') {
      }
    } else if (take("?")) {
      take_flags();
      if (take(")")) return {};  // The flags hold for the rest of the enclosing group.
      if (!take(":")) refuse("it has an unknown kind of group");
    }
    Code code = alternatives(depth + 1);
    if (!take(")")) refuse("it has an unmatched '('");
    flags_ = outer;
    return code;
  }

  void take_flags() {
    for (bool on = true;;) {
      if (take("i")) {
        flags_.ignore_case = on;
      } else if (take("m")) {
        flags_.multiline = on;
      } else if (take("s")) {
        flags_.dot_takes_newline = on;
      } else if (take("-")) {
        on = false;
      } else if (!take("U")) {
        return;
      }
    }
  }

  Ranges bracketed() {
    const bool negated = take("^");
    Ranges ranges;
    for (bool is_first = true; is_first || !take("]"); is_first = false) {
      if (take_escaped_class(ranges) || take_posix_class(ranges)) continue;
      const char32_t first = take_literal();
      const char32_t last = !rest_.starts_with("-]") && take("-") ? take_literal() : first;
      if (last < first) refuse("a range of characters runs backwards");
      add_range(ranges, first, last);
    }
    return negated ? complement(ranges) : ranges;
  }

  bool take_escaped_class(Ranges& ranges) {
    if (take("\\p") || take("\\P"))
      refuse("Unicode classes such as \\p{L} are not supported; list the ranges");
    if (rest_.size() < 2 || rest_[0] != '\\' ||
        std::string_view("dswDSW").find(rest_[1]) == std::string_view::npos)
      return false;
    const auto name = static_cast<char>(rest_[1] | 0x20);
    add_class(ranges, {&name, 1}, name != rest_[1]);
    rest_.remove_prefix(2);
    return true;
  }

  bool take_posix_class(Ranges& ranges) {
    if (!rest_.starts_with("[:") || rest_.find(":]", 2) == std::string_view::npos) return false;
    take("[:");
    const bool negated = take("^");
    const size_t end = rest_.find(":]");
    add_class(ranges, rest_.substr(0, end), negated);
    rest_.remove_prefix(end + 2);
    return true;
  }

  void add_class(Ranges& ranges, std::string_view name, bool negated) {
    const std::optional<std::string_view> pairs = named_class(name);
    if (!pairs) refuse("it names an unknown class of characters");
    Ranges members;
    for (size_t i = 0; i < pairs->size(); i += 2) add_range(members, (*pairs)[i], (*pairs)[i + 1]);
    if (negated) members = complement(members);
    ranges.insert(ranges.end(), members.begin(), members.end());
  }

  void add_range(Ranges& ranges, char32_t first, char32_t last) {
    ranges.emplace_back(first, last);
    for (char32_t code = first; flags_.ignore_case && code <= std::min(last, kLastCased); ++code) {
      if (++folded_characters_ > kMostFoldedCharacters) refuse("it is too large");
      const auto add = [&](char32_t other) {
        if (other < first || other > last) ranges.emplace_back(other, other);
      };
      const char32_t lower = folded(code);
      add(lower);
      if (const char32_t upper = to_case(Case::kUpper, lower); folded(upper) == lower) add(upper);
      const auto [begin, end] = further_forms().equal_range(lower);
      for (auto form = begin; form != end; ++form) add(form->second);
    }
  }

  char32_t take_literal() {
    if (!take("\\")) return take_character();
    if (take("x")) {
      const size_t left = rest_.size();
      const bool braced = take("{");
      const int64_t code = take_number(16, braced ? 8 : 2);
      const bool is_complete = braced ? take("}") : rest_.size() + 2 == left;
      if (code < 0 || code > kLastCharacter || !is_complete) refuse("it has a bad hexadecimal escape");
      return static_cast<char32_t>(code);
    }
    const auto is_octal = [&](size_t i) { return i < rest_.size() && rest_[i] >= '0' && rest_[i] <= '7'; };
    if (is_octal(0) && (rest_[0] == '0' || is_octal(1))) return static_cast<char32_t>(take_number(8, 3));
    const char32_t code = take_character();
    if (code >= '1' && code <= '9') refuse("backreferences are not supported");
    constexpr std::u32string_view kControls = U"a\af\fn\nr\rt\tv\v";
    for (size_t i = 0; i < kControls.size(); i += 2) {
      if (kControls[i] == code) return kControls[i + 1];
    }
    if (code >= 0x80 || (code | 0x20) - 'a' < 26) refuse("it has an unknown escape");
    return code;
  }

  Code literal(char32_t code) {
    Ranges ranges;
    add_range(ranges, code, code);
    return consume(ranges);
  }

  Code consume(const Ranges& ranges) {
    Regex::CharacterSet& set = sets_.emplace_back(Regex::CharacterSet{normalized(ranges), {}});
    for (const auto& [first, last] : set.ranges) {
      for (char32_t code = first; code <= last && code < set.ascii.size(); ++code) set.ascii[code] = true;
    }
    return {{Operation::kConsume, static_cast<int>(sets_.size()) - 1}};
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::vector<Regex::CharacterSet>& sets_;
  Flags flags_;
  int64_t folded_characters_ = 0;
};

}  // namespace

Regex::Regex(std::string_view pattern) { program = Compiler(pattern, sets).run(); }

}  // namespace sardonyx::text
