// The operators with which fairseq's decoders look for series of tokens.

#include "ops/text/ngrams.h"

#include <limits>

#include "base/stop_checks.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

using Tokens = std::span<const int64_t>;

struct NGramRepeatBlock {
  enum Input { kTokens, kScores };
  int64_t size;

  explicit NGramRepeatBlock(const Attributes& attributes) : size(attributes.integer("ngram_size")) {
    require(size > 0, "ngram_size must be positive, but is {}", size);
  }

  void infer(Inference& node) const {
    node.set_type(0, node.type(kScores));
    node.require_type(kTokens, Types<int64_t>{});
    node.require_type(kScores, Types<float>{});
    node.set_shape(0, node.shape(kScores, 2));
    unify(node.shape(kTokens, 2)[0], node.shape(kScores)[0], "the batch sizes of input_ids and scores");
  }

  void run(const Args& args) const {
    const int64_t length = args.input(kTokens).shape()[1];
    const int64_t vocabulary = args.input(kScores).shape()[1];
    const auto block = [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* scores = args.out<float>(0) + row * vocabulary;
        std::copy_n(args.in<float>(kScores) + row * vocabulary, vocabulary, scores);
        const Tokens tokens = args.input(kTokens).values<int64_t>().subspan(row * length, length);
        for_each_repeating_token(tokens, size, [&](int64_t token) {
          require(token >= 0 && token < vocabulary, "the token {} is outside the vocabulary of {}", token,
                  vocabulary);
          scores[token] = -std::numeric_limits<float>::infinity();
        });
      }
    };
    args.workspace().parallel_ranges(args.input(kScores).shape()[0], vocabulary + 4 * length, block);
  }
};

/// A step of aggressive decoding, which guesses that the output goes on as the source does.
struct BifurcationDetector {
  enum Input { kSource, kCurrent, kLastMatch, kPredicted };
  enum Output { kTokens, kMatch };
  int64_t shortest;
  int64_t longest;

  explicit BifurcationDetector(const Attributes& attributes)
      : shortest(attributes.integer("min_ngram_size", 1)), longest(attributes.integer("max_ngram_size", 3)) {
    require(shortest > 0 && longest >= shortest,
            "min_ngram_size must be from 1 to max_ngram_size, but they are {} and {}", shortest, longest);
  }

  void infer(Inference& node) const {
    node.require_type(kSource, Types<int64_t>{});
    for (const Input input : {kCurrent, kLastMatch, kPredicted}) node.require_same_type(kSource, input);
    node.set_shape(kTokens, Dims(1));
    node.set_shape(kMatch, node.shape(kLastMatch));
    unify(product(node.shape(kLastMatch)), 1, "the size of prev_suffix_match_idx and 1");
    for (const Input input : {kSource, kCurrent, kPredicted}) {
      if (node.has_input(input)) node.shape(input, 1);
    }
  }

  /// The predictions that agree with the source, and the first that does not.
  static Tokens accepted(const Args& args, Tokens source) {
    if (!args.has_input(kPredicted)) return {};
    const Tokens predicted = args.input(kPredicted).values<int64_t>();
    const int64_t start = *args.in<int64_t>(kLastMatch);
    require(start >= 0 && start <= std::ssize(source),
            "prev_suffix_match_idx must be from 0 to {}, but is {}", source.size(), start);
    const Tokens guessed = source.subspan(start);
    require(predicted.size() == guessed.size() + 1, "pred_tokens must hold {} tokens, but holds {}",
            guessed.size() + 1, predicted.size());
    return {predicted.begin(), std::ranges::mismatch(guessed, predicted).in2 + 1};
  }

  /// Where the source goes on after the longest ending of `tokens` that it holds; -1 unless it holds that
  /// once.
  int64_t match(Tokens source, Tokens tokens, StopChecks checks) const {
    int64_t found = -1;
    for (int64_t size = shortest; size <= std::min<int64_t>(longest, std::ssize(tokens)); ++size) {
      checks.count(4 * std::ssize(source));
      const auto first = std::ranges::search(source, tokens.last(size));
      if (first.empty()) break;
      const bool is_unique = std::ranges::search(Tokens(first.begin() + 1, source.end()), first).empty();
      found = is_unique ? first.end() - source.begin() : -1;
      if (first.end() == source.end()) break;
    }
    return found;
  }

  void run(const Args& args) const {
    const Tokens source = args.input(kSource).values<int64_t>();
    const Tokens current = args.input(kCurrent).values<int64_t>();
    const Tokens added = accepted(args, source);
    Tensor& tokens = args.allocate(kTokens, ElementType::kInt64, {std::ssize(current) + std::ssize(added)});
    std::ranges::copy(added, std::ranges::copy(current, tokens.data<int64_t>()).out);
    *args.out<int64_t>(kMatch) = match(source, tokens.values<int64_t>(), StopChecks(args.workspace()));
  }
};

}  // namespace

SARDONYX_OP(microsoft, NGramRepeatBlock, NGramRepeatBlock, .inputs = {2, 2});
SARDONYX_OP(microsoft, BifurcationDetector, BifurcationDetector, .inputs = {3, 4}, .outputs = {2, 2});

}  // namespace sardonyx
