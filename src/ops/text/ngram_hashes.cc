// NGramHashMapping and its form for packed sequences: the rows of Engram's tables for the series of tokens
// that end at each position.

#include <algorithm>
#include <utility>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/required_shape.h"

namespace sardonyx {
namespace {

/// The packed form has all of these, in this order.
enum Input {
  kTokens,
  kMultipliers,
  kTableSizes,
  kStarts,
  kPast,
  kOffsets,
  kEndToken,
  kSegments,
  kPastSegments,
  kCaptureCounts,
};
enum Output { kHashes, kPresent, kPresentSegments, kCaptured };

struct NGramHashMapping {
  bool is_packed;
  int64_t longest;
  int64_t heads;
  int64_t padding;
  bool resets_at_end;
  int64_t capacity;

  explicit NGramHashMapping(const Attributes& attributes, bool packed = false)
      : is_packed(packed),
        longest(attributes.integer("max_ngram_size")),
        heads(attributes.integer("n_head_per_ngram")),
        padding(attributes.integer("pad_id")),
        resets_at_end(attributes.flag("reset_on_eos")),
        capacity(attributes.integer("state_update_capacity", 0)) {
    require(longest >= 2 && heads >= 1, "max_ngram_size must be at least 2, and n_head_per_ngram at least 1");
    require(capacity >= 0 && capacity <= 8, "state_update_capacity must be from 0 to 8, but is {}", capacity);
  }

  int at(Input input) const { return is_packed || input < kStarts ? input : input - 1; }
  /// How many tokens before a position its hashes depend on.
  int64_t reach() const { return longest - 1; }

  void infer(Inference& node) const {
    node.set_type(kPresentSegments, ElementType::kInt32);
    node.require_type(kTokens, kIndices);
    for (const Input input : {kMultipliers, kTableSizes, kPast, kOffsets, kEndToken})
      node.require_same_type(kTokens, at(input));
    for (const Input input : {kSegments, kPastSegments, kCaptureCounts}) {
      if (node.has_input(at(input))) node.require_type(at(input), Types<int32_t>{});
    }
    if (is_packed) node.require_type(kStarts, Types<int32_t>{});
    require(node.type(kTokens) != ElementType::kInt32 || std::in_range<int32_t>(padding),
            "pad_id must fit 32 bits");
    require(node.has_input(at(kCaptureCounts)) == (capacity > 0),
            "capture_count and state_update_capacity go together");
    require(node.has_input(at(kSegments)) || !node.has_input(at(kPastSegments)),
            "past_segment_ids needs segment_ids");

    const Dims& tokens = node.shape(kTokens, is_packed ? 1 : 2);
    const Dim batch = is_packed ? node.shape(kStarts, 1)[0] - 1 : tokens[0];
    require(batch != -1, "cumulative_sequence_length is empty");
    const Dim width = Dim(reach()) * heads;
    Dims hashes = tokens;
    hashes.push_back(width);
    node.set_shape(kHashes, std::move(hashes));
    for (const Output output : {kPresent, kPresentSegments}) node.set_shape(output, {batch, reach()});
    node.set_shape(kCaptured, {batch, capacity, reach()});

    const Dim multipliers = node.shape(kMultipliers, 1)[0];
    require(!differ(max(multipliers, longest), multipliers), "it needs {} multipliers", longest);
    require_shape(node, kTableSizes, "vocab_sizes", {width});
    require_shape(node, at(kOffsets), "head_offsets", {width});
    require_shape(node, at(kPast), "past_ids", {batch, reach()});
    require_shape(node, at(kSegments), "segment_ids", tokens);
    require_shape(node, at(kPastSegments), "past_segment_ids", {batch, reach()});
    require_shape(node, at(kCaptureCounts), "capture_count", {batch});
    if (node.has_input(at(kEndToken)))
      unify(product(node.shape(at(kEndToken))), 1, "the size of eos_token_id and 1");
  }

  /// One sequence of an input, after the `reach()` elements before it.
  template <class T>
  const T* with_history(const Args& args, Input input, Input past, T filler, int64_t sequence, int64_t start,
                        int64_t length) const {
    auto* all = args.workspace().scratch<T>(reach() + length);
    std::fill_n(all, reach() + length, filler);
    if (args.has_input(at(past))) std::copy_n(args.in<T>(at(past)) + sequence * reach(), reach(), all);
    if (args.has_input(at(input))) std::copy_n(args.in<T>(at(input)) + start, length, all + reach());
    return all + reach();
  }

  /// Of the series that end with `*token`. Those that would cross a boundary have `filler` beyond it.
  template <class T>
  void hash(const Args& args, const T* token, const int32_t* segment, T filler, T* hashes) const {
    using Bits = std::make_unsigned_t<T>;
    const T* multipliers = args.in<T>(kMultipliers);
    const T* sizes = args.in<T>(kTableSizes);
    const T* offsets = args.optional_in<T>(at(kOffsets));
    const bool has_ends = resets_at_end && args.has_input(at(kEndToken));
    Bits mixed = static_cast<Bits>(*token) * static_cast<Bits>(multipliers[0]);
    bool is_cut_off = false;
    for (int64_t back = 1, head = 0; back < longest; ++back) {
      is_cut_off = is_cut_off || segment[-back] != *segment || (has_ends && token[-back] == filler);
      mixed ^= static_cast<Bits>(is_cut_off ? filler : token[-back]) * static_cast<Bits>(multipliers[back]);
      for (; head < back * heads; ++head) {
        const T rest = static_cast<T>(mixed) % sizes[head];
        const auto row = static_cast<Bits>(rest < 0 ? rest + sizes[head] : rest);
        hashes[head] = static_cast<T>(row + static_cast<Bits>(offsets != nullptr ? offsets[head] : 0));
      }
    }
  }

  template <class T>
  void run_sequence(const Args& args, int64_t sequence, int64_t start, int64_t length,
                    StopChecks& checks) const {
    const ScratchScope scope(args.workspace());
    const T filler = args.has_input(at(kEndToken)) ? *args.in<T>(at(kEndToken)) : static_cast<T>(padding);
    const T* tokens = with_history(args, kTokens, kPast, filler, sequence, start, length);
    const int32_t first_segment =
        length > 0 && args.has_input(at(kSegments)) ? args.in<int32_t>(at(kSegments))[start] : 0;
    const int32_t* segments =
        with_history(args, kSegments, kPastSegments, first_segment, sequence, start, length);
    for (int64_t i = 0; i < length; ++i) {
      checks.count(40 * reach() * heads);
      hash(args, tokens + i, segments + i, filler, args.out<T>(kHashes) + (start + i) * reach() * heads);
    }
    if (T* present = args.optional_out<T>(kPresent))
      std::copy_n(tokens + length - reach(), reach(), present + sequence * reach());
    if (int32_t* present = args.optional_out<int32_t>(kPresentSegments))
      std::copy_n(segments + length - reach(), reach(), present + sequence * reach());
    for (int64_t i = 0; i < capacity && args.wants_output(kCaptured); ++i) {
      T* state = args.out<T>(kCaptured) + (sequence * capacity + i) * reach();
      const bool is_captured = i < std::min<int64_t>(length, args.in<int32_t>(kCaptureCounts)[sequence]);
      is_captured ? std::copy_n(tokens + i + 1 - reach(), reach(), state)
                  : std::fill_n(state, reach(), padding);
    }
  }

  void run(const Args& args) const {
    require(std::ranges::min(to_ints(args.input(kTableSizes))) > 0, "vocab_sizes must be positive");
    const Shape& shape = args.input(kTokens).shape();
    Shape starts = is_packed ? to_ints(args.input(kStarts)) : numbers_below(shape[0] + 1);
    for (int64_t& start : starts) start *= is_packed ? 1 : shape[1];
    require(
        starts.front() == 0 && starts.back() == args.input(kTokens).size() && std::ranges::is_sorted(starts),
        "cumulative_sequence_length must rise from 0 to the number of tokens");
    StopChecks checks(args.workspace());
    dispatch(kIndices, args.input(kTokens).type(), [&]<class T>() {
      for (int64_t i = 0; i + 1 < std::ssize(starts); ++i)
        run_sequence<T>(args, i, starts[i], starts[i + 1] - starts[i], checks);
    });
  }
};

struct VarlenNGramHashMapping : NGramHashMapping {
  explicit VarlenNGramHashMapping(const Attributes& attributes) : NGramHashMapping(attributes, true) {}
};

}  // namespace

SARDONYX_OP(microsoft, NGramHashMapping, NGramHashMapping, .inputs = {3, 7}, .outputs = {1, 2});
SARDONYX_OP(microsoft, VarlenNGramHashMapping, VarlenNGramHashMapping, .inputs = {4, 10}, .outputs = {1, 4});

}  // namespace sardonyx
