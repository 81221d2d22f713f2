// Operators that join, split, match and hash strings.

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/elementwise/broadcast.h"
#include "ops/text/regex_automaton.h"
#include "ops/text/unicode.h"

namespace sardonyx {
namespace text {
namespace {

using Pieces = std::vector<std::string_view>;

/// Roughly the cost of making, hashing or splitting a string.
int64_t cycles_of(std::string_view text) { return 100 + 10 * std::ssize(text); }

/// Output 0 has the strings of input 0 in pieces, along a new last axis.
void infer_pieces(Inference& node) {
  node.require_type(0, kStrings);
  Dims shape = node.shape(0);
  shape.push_back(Dim::unknown());
  node.set_shape(0, std::move(shape));
}

/// `counts` says how many of the pieces belong to each string.
void write_pieces(const Args& args, const Pieces& pieces, std::span<const int64_t> counts, int64_t width,
                  const std::string& padding) {
  Shape shape = args.input(0).shape();
  shape.push_back(width);
  auto* row = args.allocate(0, ElementType::kString, shape).data<std::string>();
  auto piece = pieces.begin();
  StopChecks checks(args.workspace());
  for (size_t i = 0; i < counts.size() && width > 0; ++i, row += width) {
    for (int64_t j = 0; j < width; ++j) {
      row[j] = j < counts[i] ? *piece++ : std::string_view(padding);
      checks.count(cycles_of(row[j]));
    }
  }
}

struct StringConcat {
  void infer(Inference& node) const {
    node.require_type(0, kStrings);
    node.require_type(1, kStrings);
    node.set_shape(0, broadcast(node.shape(0), node.shape(1)));
  }
  void run(const Args& args) const {
    const auto* left = args.in<std::string>(0);
    const auto* right = args.in<std::string>(1);
    auto* joined = args.out<std::string>(0);
    StopChecks checks(args.workspace());
    for_each_element(args, [&](int64_t out, std::span<const int64_t> in) {
      joined[out].reserve(left[in[0]].size() + right[in[1]].size());
      joined[out].assign(left[in[0]]).append(right[in[1]]);
      checks.count(cycles_of(joined[out]));
    });
  }
};

struct StringSplit {
  std::string delimiter;
  /// Negative for no limit.
  int64_t most_splits;
  explicit StringSplit(const Attributes& attributes)
      : delimiter(attributes.text("delimiter", "")), most_splits(attributes.integer("maxsplit", -1)) {}

  void infer(Inference& node) const {
    node.output(1) = Type::tensor(ElementType::kInt64, node.input(0).shape);
    infer_pieces(node);
  }

  void run(const Args& args) const {
    Pieces pieces;
    auto* count = args.out<int64_t>(1);
    int64_t width = 0;
    StopChecks checks(args.workspace());
    for (const std::string& text : args.input(0).values<std::string>()) {
      checks.count(cycles_of(text));
      const int64_t before = std::ssize(pieces);
      delimiter.empty() ? split_at_spaces(text, pieces) : split_at_delimiter(text, pieces);
      width = std::max(width, *count++ = std::ssize(pieces) - before);
    }
    write_pieces(args, pieces, args.output(1).values<int64_t>(), width, {});
  }

  void split_at_delimiter(std::string_view text, Pieces& pieces) const {
    for (int64_t splits = 0; splits != most_splits; ++splits) {
      const size_t end = text.find(delimiter);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter.size());
    }
    pieces.push_back(text);
  }

  void split_at_spaces(std::string_view text, Pieces& pieces) const {
    int64_t splits = -1;
    size_t begin = 0;
    bool after_space = true;
    for (size_t position = 0; position < text.size();) {
      const auto [code, length] = decode(text, position);
      if (!is_space(code) && after_space && (most_splits < 0 || splits < most_splits)) {
        ++splits;
        begin = position;
        pieces.emplace_back();
      }
      position += length;
      after_space = is_space(code);
      if (!after_space) pieces.back() = text.substr(begin, position - begin);
    }
  }
};

struct StringNormalizer {
  enum class Action { kLower, kUpper, kNone };
  Action action;
  bool case_sensitive;
  std::unordered_set<std::string> stop_words;
  explicit StringNormalizer(const Attributes& attributes)
      : action(attributes.choice("case_change_action", {"LOWER", "UPPER", "NONE"}, Action::kNone)),
        case_sensitive(attributes.flag("is_case_sensitive")) {
    // Only these two languages pair their letters otherwise: I with a dotless i.
    const std::string locale = attributes.text("locale", "");
    const std::string language = locale.substr(0, locale.find_first_of("_-."));
    const bool uses_case = action != Action::kNone || (!case_sensitive && attributes.has("stopwords"));
    if (uses_case && (language == "tr" || language == "az"))
      fail(ErrorCode::kNotImplemented, "the locale '{}' is not supported", locale);
    for (const std::string& word : attributes.texts("stopwords")) stop_words.insert(comparable(word));
  }

  std::string comparable(const std::string& word) const {
    return case_sensitive ? word : to_case(Case::kLower, word);
  }

  void infer(Inference& node) const {
    node.require_type(0, kStrings);
    Dims shape = node.shape(0);
    require(shape.size() == 1 || (shape.size() == 2 && !differ(shape[0], 1)),
            "the input must have the shape [C] or [1, C], but has {}", shape);
    shape.back() = stop_words.empty() ? max(shape.back(), 1) : Dim::unknown();
    node.set_shape(0, std::move(shape));
  }

  void run(const Args& args) const {
    Pieces kept;
    StopChecks checks(args.workspace());
    for (const std::string& word : args.input(0).values<std::string>()) {
      checks.count(cycles_of(word));
      if (stop_words.empty() || !stop_words.contains(comparable(word))) kept.push_back(word);
    }
    if (kept.empty()) kept.emplace_back();
    if (!stop_words.empty()) {
      Shape shape = args.input(0).shape();
      shape.back() = std::ssize(kept);
      args.allocate(0, ElementType::kString, shape);
    }
    std::ranges::transform(kept, args.out<std::string>(0), [&](std::string_view word) {
      checks.count(cycles_of(word));
      return action == Action::kNone ? std::string(word) : to_case(static_cast<Case>(action), word);
    });
  }
};

struct RegexFullMatch {
  Regex regex;
  explicit RegexFullMatch(const Attributes& attributes) : regex(attributes.text("pattern", "")) {}

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kBool);
    node.require_type(0, kStrings);
    node.set_shape(0, node.shape(0));
  }

  /// The automaton is made on the first run, so that no pattern slows a load.
  struct State {
    bool has_tried = false;
    std::optional<Automaton> automaton;
  };

  void run(State& state, const Args& args) const {
    if (!std::exchange(state.has_tried, true)) state.automaton = Automaton::of(regex);
    const std::span<const std::string> texts = args.input(0).values<std::string>();
    const int64_t cycles = cycles_of(texts[texts.size() / 2]) * (state.automaton ? 1 : 20) / 2;
    bool* matches = args.out<bool>(0);
    args.workspace().parallel_ranges(
        std::ssize(texts), cycles, [&](int64_t begin, int64_t end, Workspace& local) {
          Matcher matcher(regex, local);
          StopChecks checks(local);
          for (int64_t i = begin; i < end; ++i)
            matches[i] = state.automaton ? state.automaton->matches_whole(texts[i], checks)
                                         : matcher.matches_whole(texts[i]);
        });
  }
};

class Tokenizer {
 public:
  explicit Tokenizer(const Attributes& attributes)
      : marks_(attributes.integer("mark") != 0),
        padding_(attributes.text("pad_value")),
        least_characters_(attributes.integer("mincharnum")) {
    const std::vector<std::string>& separators = attributes.texts("separators");
    const std::string token = attributes.text("tokenexp", "");
    require(!separators.empty() || !token.empty(), "it needs the attribute 'separators' or 'tokenexp'");
    require(least_characters_ > 0, "the attribute 'mincharnum' must be positive");
    const bool splits_characters =
        separators.empty() ? token == "." : separators == std::vector<std::string>(1);
    require(!splits_characters || least_characters_ == 1, "single characters are shorter than 'mincharnum'");
    matches_tokens_ = splits_characters || separators.empty();
    if (matches_tokens_) {
      patterns_.emplace_back(splits_characters ? "(?s)." : token);
    } else {
      for (const std::string& separator : separators) patterns_.emplace_back(separator);
    }
  }

  void infer(Inference& node) const { infer_pieces(node); }

  void run(const Args& args) const {
    std::vector<Matcher> matchers;
    matchers.reserve(patterns_.size());
    for (const Regex& pattern : patterns_) matchers.emplace_back(pattern, args.workspace());
    Pieces all;
    Pieces tokens;
    Pieces coarser;
    std::vector<int64_t> counts;
    int64_t width = 0;
    for (const std::string& text : args.input(0).values<std::string>()) {
      tokens.assign(1, text);
      for (Matcher& matcher : matchers) {
        coarser.swap(tokens);
        tokens.clear();
        for (const std::string_view piece : coarser) cut(matcher, piece, tokens);
      }
      const int64_t count = counts.emplace_back(std::ssize(tokens) + (marks_ ? 2 : 0));
      if (!tokens.empty()) width = std::max(width, count);
      if (marks_) all.emplace_back("\x02");
      all.insert(all.end(), tokens.begin(), tokens.end());
      if (marks_) all.emplace_back("\x03");
    }
    write_pieces(args, all, counts, width, padding_);
  }

 private:
  /// Appends the matches, or what lies between them, if long enough.
  void cut(Matcher& matcher, std::string_view text, Pieces& tokens) const {
    const auto add = [&](size_t begin, size_t end) {
      const std::string_view token = text.substr(begin, end - begin);
      const bool is_long =
          !token.empty() &&
          (least_characters_ == 1 || std::cmp_greater_equal(character_count(token), least_characters_));
      if (is_long) tokens.push_back(token);
      return is_long;
    };
    size_t position = 0;
    while (const std::optional<Matcher::Span> match = matcher.search(text, position)) {
      const bool kept = matches_tokens_ ? add(match->begin, match->end) : add(position, match->begin);
      if (match->begin == text.size()) return;
      const bool skips_match = matches_tokens_ ? kept : match->end > match->begin;
      position = skips_match ? match->end : match->begin + decode(text, match->begin).length;
    }
    if (!matches_tokens_) add(position, text.size());
  }

  bool marks_;
  std::string padding_;
  int64_t least_characters_;
  /// Whether the one pattern describes tokens; otherwise each describes separators.
  bool matches_tokens_ = false;
  std::vector<Regex> patterns_;
};

/// The 32-bit variant of Austin Appleby's MurmurHash3.
uint32_t murmur_hash(std::string_view bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t position = 0; position < bytes.size(); position += 4) {
    uint32_t word = 0;
    const size_t length = std::min<size_t>(bytes.size() - position, 4);
    std::memcpy(&word, bytes.data() + position, length);
    hash ^= std::rotl(word * 0xCC9E2D51, 15) * 0x1B873593;
    if (length == 4) hash = std::rotl(hash, 13) * 5 + 0xE6546B64;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85EBCA6B;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35;
  return hash ^ hash >> 16;
}

struct MurmurHash3 {
  uint32_t seed;
  bool is_unsigned;
  explicit MurmurHash3(const Attributes& attributes)
      : seed(static_cast<uint32_t>(attributes.integer("seed", 0))),
        is_unsigned(attributes.flag("positive", true)) {}

  void infer(Inference& node) const {
    node.set_type(0, is_unsigned ? ElementType::kUint32 : ElementType::kInt32);
    node.require_type(0, kFloats + kIndices + Types<uint32_t, uint64_t>{} + kStrings);
    node.set_shape(0, node.shape(0));
  }
  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const size_t width = size_of(x.type());
    auto* hashes = static_cast<uint32_t*>(args.output(0).raw_data());
    StopChecks checks(args.workspace());
    for (int64_t i = 0; i < x.size(); ++i) {
      const std::string_view bytes =
          x.type() == ElementType::kString
              ? x.data<std::string>()[i]
              : std::string_view(static_cast<const char*>(x.raw_data()) + i * width, width);
      checks.count(cycles_of(bytes));
      hashes[i] = murmur_hash(bytes, seed);
    }
  }
};

}  // namespace
}  // namespace text

SARDONYX_OP(onnx, StringConcat, text::StringConcat, .inputs = {2, 2});
SARDONYX_OP(onnx, StringSplit, text::StringSplit, .outputs = {2, 2});
SARDONYX_OP(onnx, StringNormalizer, text::StringNormalizer);
SARDONYX_OP(onnx, RegexFullMatch, text::RegexFullMatch);
SARDONYX_OP(microsoft, Tokenizer, text::Tokenizer);
SARDONYX_OP(microsoft, MurmurHash3, text::MurmurHash3);

}  // namespace sardonyx
