// GreedySearch and Sampling, which follow one sequence for each entry of the batch.

#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "graph/op.h"
#include "ops/generation/token_rules.h"

namespace sardonyx {
namespace {

constexpr std::string_view kInputs[] = {"input_ids",          "max_length",    "min_length",
                                        "repetition_penalty", "vocab_mask",    "prefix_vocab_mask",
                                        "attention_mask",     "presence_mask", "seed"};
enum Output { kSequences, kLastScores };

struct SingleSearch {
  using State = TextModel::State;
  /// Picks a token by its scores, which it may change.
  using Chooser = FunctionRef<int64_t(std::span<float> scores)>;

  TextModel model;
  TokenRules::Settings rule_settings;

  explicit SingleSearch(const Attributes& attributes)
      : model(attributes, ModelKind::kGpt), rule_settings(attributes, model) {}

  void infer(Inference& node) const {
    node.output(kSequences) = Type::tensor(ElementType::kInt32, Dims(2));
    node.output(kLastScores) = Type::tensor(ElementType::kFloat, Dims(2));
    model.infer(node, std::size(kInputs));
  }

  void prepare(Preparation& preparation) { model.prepare(preparation); }

  NamedInputs inputs_of(const Args& args) const {
    return {args, kInputs, model.decoder.body.declared_inputs(args)};
  }

  /// The end token and all after it become padding.
  void generate(State& state, const Args& args, Chooser choose) const {
    const NamedInputs inputs = inputs_of(args);
    Decoding decoding(model, state, inputs, 1);
    const TokenRules rules(rule_settings, inputs, decoding, model.kind);
    const int64_t batch = decoding.batch();
    const int64_t vocabulary = decoding.vocabulary();
    const int64_t length = decoding.max_length();
    Tensor all_scores(ElementType::kFloat, {batch, vocabulary});
    std::vector<Decoding::Choice> choices(batch);
    std::vector<bool> has_ended(batch);
    while (true) {
      for (int64_t entry = 0; entry < batch; ++entry) {
        args.workspace().check_stop();
        const std::span scores(all_scores.data<float>() + entry * vocabulary, vocabulary);
        std::copy_n(decoding.logits(entry), vocabulary, scores.data());
        rules.apply(entry, decoding.tokens(entry), scores);
        const auto token = static_cast<int32_t>(choose(scores));
        if (token == model.end_token) has_ended[entry] = true;
        choices[entry] = {entry, has_ended[entry] ? model.pad_token : token};
      }
      decoding.append(choices);
      if (decoding.length() == length || std::ranges::count(has_ended, true) == batch) break;
      decoding.decode();
    }
    auto* row = args.allocate(kSequences, ElementType::kInt32, {batch, length}).data<int32_t>();
    for (int64_t entry = 0; entry < batch; ++entry) {
      row = std::fill_n(std::ranges::copy(decoding.tokens(entry), row).out, length - decoding.length(),
                        model.pad_token);
    }
    if (args.output_count() > kLastScores) args.set_output(kLastScores, all_scores);
  }
};

struct GreedySearch : SingleSearch {
  using SingleSearch::SingleSearch;

  void run(State& state, const Args& args) const {
    generate(state, args,
             [](std::span<float> scores) { return std::ranges::max_element(scores) - scores.begin(); });
  }
};

struct Sampling : SingleSearch {
  float top_p;
  float filtered_score;
  /// Whether the likeliest tokens must have more than `top_p` together, and not just as much.
  bool exceeds;
  int64_t fewest_kept;

  explicit Sampling(const Attributes& attributes)
      : SingleSearch(attributes),
        top_p(attributes.real("top_p", 0)),
        filtered_score(attributes.real("filter_value", -1e20F)),
        exceeds(attributes.flag("custom")),
        fewest_kept(std::max<int64_t>(exceeds ? 1 : attributes.integer("min_tokens_to_keep", 0), 1)) {}

  /// Writes the running sums of the tokens' odds against the likeliest.
  static void accumulate_odds(std::span<const float> scores, double* sums) {
    const float best = std::ranges::max(scores);
    double sum = 0;
    for (const float score : scores) *sums++ = sum += std::exp(score - best);
    require(sum >= 1, "the scores of the next token are not finite");
  }

  /// Keeps the likeliest tokens. They are few, so a heap spares the sort.
  void filter(std::span<float> scores, double total_odds, Workspace& workspace) const {
    std::span heap(workspace.scratch<int32_t>(std::ssize(scores)), scores.size());
    std::iota(heap.begin(), heap.end(), 0);
    const auto score_of = [&](int32_t token) { return scores[token]; };
    std::ranges::make_heap(heap, {}, score_of);
    const float best = scores[heap.front()];
    const double wanted = top_p * total_odds;
    double odds = 0;
    for (int64_t kept = 0;
         !heap.empty() && (kept < fewest_kept || odds < wanted || (exceeds && odds == wanted)); ++kept) {
      odds += std::exp(scores[heap.front()] - best);
      std::ranges::pop_heap(heap, {}, score_of);
      heap = heap.first(heap.size() - 1);
    }
    for (const int32_t token : heap) scores[token] = filtered_score;
  }

  void run(State& state, const Args& args) const {
    // With this generator, a seed draws the tokens that it does in ONNX Runtime on Linux.
    std::minstd_rand0 generator(inputs_of(args).integer("seed", 0, 0, std::numeric_limits<int32_t>::max()));
    generate(state, args, [&](std::span<float> scores) {
      const ScratchScope scope(args.workspace());
      const std::span sums(args.workspace().scratch<double>(std::ssize(scores)), scores.size());
      accumulate_odds(scores, sums.data());
      if (top_p < 1) {
        filter(scores, sums.back(), args.workspace());
        accumulate_odds(scores, sums.data());
      }
      const double drawn = std::uniform_real_distribution<double>()(generator) * sums.back();
      return std::upper_bound(sums.begin(), sums.end() - 1, drawn) - sums.begin();
    });
  }
};

}  // namespace

SARDONYX_OP(microsoft, GreedySearch, GreedySearch, .inputs = {2, kVariadic}, .traits = kTakesHalves);
SARDONYX_OP(microsoft, Sampling, Sampling, .inputs = {2, kVariadic}, .outputs = {1, 2},
            .traits = kTakesHalves);

}  // namespace sardonyx
