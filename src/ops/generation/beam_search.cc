// BeamSearch and WhisperBeamSearch, which run a whole generation as one node.

#include <cmath>

#include "graph/evaluate.h"
#include "graph/op.h"
#include "kernels/vector/softmax.h"
#include "ops/generation/token_rules.h"

namespace sardonyx {
namespace {

constexpr std::string_view kInputs[] = {"input_ids",           "max_length",           "min_length",
                                        "num_beams",           "num_return_sequences", "length_penalty",
                                        "repetition_penalty",  "vocab_mask",           "prefix_vocab_mask",
                                        "attention_mask",      "decoder_input_ids",    "logits_processor",
                                        "cross_qk_layer_head", "extra_decoding_ids",   "temperature"};
constexpr int kLengthPenalty = 5;
constexpr int64_t kMostBeams = 128;
enum Output { kSequences, kSequenceScores, kStepScores, kCrossAttention, kSilence };

/// The `room` best of what it is offered, the best first. Of equals, the earlier is the better.
template <class T>
class Best {
 public:
  struct Entry {
    float score;
    T item;
  };

  explicit Best(int64_t room) : room_(room) {}

  bool is_full() const { return std::ssize(entries_) == room_; }
  bool would_take(float score) const { return !is_full() || score > entries_.back().score; }
  const std::vector<Entry>& entries() const { return entries_; }

  void offer(float score, const T& item) {
    if (!would_take(score)) return;
    if (is_full()) entries_.pop_back();
    const auto worse =
        std::ranges::find_if(entries_, [&](const Entry& entry) { return score > entry.score; });
    entries_.insert(worse, {score, item});
  }

 private:
  int64_t room_;
  std::vector<Entry> entries_;
};

/// The search for one entry of the batch.
class Beams {
 public:
  struct Settings {
    int64_t width;
    float length_penalty;
    bool stops_early;
    const TextModel& model;
  };

  Beams(const Settings& settings, int64_t entry)
      : settings_(settings),
        first_(entry * settings.width),
        sums_(settings.width, kUnlikely),
        ended_(settings.width) {
    sums_[0] = 0;
  }

  bool is_done() const { return is_done_; }
  /// Of the logarithms of a beam's probabilities.
  float sum(int64_t beam) const { return sums_[beam]; }

  /// Chooses the next beams by `scores`, which hold each beam's sum with each token.
  void advance(const Decoding& decoding, const float* scores, Decoding::Choice* choices) {
    const int64_t width = settings_.width;
    // Each beam may end, so twice as many leave enough that go on.
    Best<Decoding::Choice> candidates(2 * width);
    for (int64_t beam = 0; beam < width; ++beam) {
      choices[beam] = {first_ + beam, settings_.model.pad_token};
      for (int32_t token = 0; !is_done_ && token < decoding.vocabulary(); ++token, ++scores) {
        if (candidates.would_take(*scores)) candidates.offer(*scores, {first_ + beam, token});
      }
    }
    if (is_done_) return;
    for (int64_t rank = 0, chosen = 0; chosen < width; ++rank) {
      const auto& [score, choice] = candidates.entries()[rank];
      if (choice.token != settings_.model.end_token) {
        sums_[chosen] = score;
        choices[chosen++] = choice;
      } else if (rank < width) {
        ended_.offer(penalized(score, decoding), decoding.tokens(choice.parent));
      }
    }
    const float best_possible = penalized(candidates.entries()[0].score, decoding);
    is_done_ = ended_.is_full() && (settings_.stops_early || !ended_.would_take(best_possible));
  }

  /// Unfinished beams compete too.
  const std::vector<Best<Tokens>::Entry>& finish(const Decoding& decoding) {
    for (int64_t beam = 0; beam < settings_.width && !is_done_; ++beam)
      ended_.offer(penalized(sums_[beam], decoding), decoding.tokens(first_ + beam));
    return ended_.entries();
  }

 private:
  /// The beams are all alike at first, so one alone may be continued.
  static constexpr float kUnlikely = -1e9F;

  float penalized(float sum, const Decoding& decoding) const {
    return sum / std::pow(static_cast<float>(decoding.length()), settings_.length_penalty);
  }

  const Settings& settings_;
  int64_t first_;
  std::vector<float> sums_;
  Best<Tokens> ended_;
  bool is_done_ = false;
};

struct BeamSearch {
  using State = TextModel::State;

  TextModel model;
  TokenRules::Settings rule_settings;
  bool stops_early;
  int64_t silence_token;

  explicit BeamSearch(const Attributes& attributes, ModelKind usual_kind = ModelKind::kGpt)
      : model(attributes, usual_kind),
        rule_settings(attributes, model),
        stops_early(attributes.flag("early_stopping")),
        silence_token(attributes.integer("no_speech_token_id", -1)) {}

  void infer(Inference& node) const {
    const bool has_halves = node.input_count() - node.capture_count() > kLengthPenalty &&
                            node.has_input(kLengthPenalty) && is_half(node.type(kLengthPenalty));
    const ElementType real = has_halves ? node.type(kLengthPenalty) : ElementType::kFloat;
    for (const auto& [output, rank] : {std::pair{kSequences, 3},
                                       {kSequenceScores, 2},
                                       {kStepScores, 4},
                                       {kCrossAttention, 5},
                                       {kSilence, 1}})
      node.output(output) = Type::tensor(output == kSequences ? ElementType::kInt32 : real, Dims(rank));
    model.infer(node, std::size(kInputs));
  }

  void prepare(Preparation& preparation) {
    const std::vector<Edge*>& outputs = preparation.node().outputs;
    if (outputs.size() > kCrossAttention && outputs[kCrossAttention]->is_used())
      fail(ErrorCode::kNotImplemented,
           "cross_qk is not supported; export the model without --collect_cross_qk");
    model.prepare(preparation);
  }

  /// How likely each entry's first token is the one for no speech.
  Tensor silence_of(const Decoding& decoding, int64_t width) const {
    require(silence_token >= 0 && silence_token < decoding.vocabulary(),
            "non_speech_probs needs a no_speech_token_id within the vocabulary");
    Tensor shares(ElementType::kFloat, {decoding.batch()});
    for (int64_t entry = 0; entry < decoding.batch(); ++entry) {
      const float* logits = decoding.logits(entry * width);
      shares.data<float>()[entry] =
          std::exp(logits[silence_token] - kernels::log_sum_exp(logits, decoding.vocabulary()));
    }
    return shares;
  }

  /// `scores` has room for one step, or for each.
  static void search(Decoding& decoding, const TokenRules& rules, std::span<Beams> entries, Tensor& scores,
                     Workspace& workspace) {
    const int64_t width = scores.shape()[2];
    const int64_t vocabulary = decoding.vocabulary();
    std::vector<Decoding::Choice> choices(entries.size() * width);
    for (int64_t step = 0;; ++step) {
      float* all = scores.data<float>() + step % scores.shape()[0] * std::ssize(choices) * vocabulary;
      workspace.parallel_ranges(
          std::ssize(choices), 8 * vocabulary, [&](int64_t begin, int64_t end, Workspace& local) {
            for (int64_t beam = begin; beam < end; ++beam) {
              const Beams& entry = entries[beam / width];
              if (entry.is_done()) continue;
              const std::span row(all + beam * vocabulary, vocabulary);
              kernels::softmax({1, vocabulary, 1}, true, decoding.logits(beam), row.data(), local);
              rules.apply(beam / width, decoding.tokens(beam), row);
              const float sum = entry.sum(beam % width);
              for (float& score : row) score += sum;
            }
          });
      workspace.parallel_ranges(std::ssize(entries), 2 * width * vocabulary, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          entries[i].advance(decoding, all + i * width * vocabulary, &choices[i * width]);
      });
      if (std::ranges::all_of(entries, &Beams::is_done)) return;
      decoding.append(choices);
      if (decoding.length() == decoding.max_length()) return;
      decoding.decode();
    }
  }

  void run(State& state, const Args& args) const {
    const NamedInputs inputs(args, kInputs, model.decoder.body.declared_inputs(args));
    const int64_t width = inputs.integer("num_beams", 1, 1, kMostBeams);
    const int64_t returned = inputs.integer("num_return_sequences", 1, 1, width);
    const Beams::Settings settings{width, inputs.real("length_penalty", 1), stops_early, model};
    const Tensor* penalty = inputs.find("length_penalty");
    const auto give = [&](Output output, const Tensor& reals) {
      if (output >= args.output_count()) return;
      args.set_output(
          output, penalty != nullptr && is_half(penalty->type()) ? converted(reals, penalty->type()) : reals);
    };

    Decoding decoding(model, state, inputs, width);
    const int64_t batch = decoding.batch();
    const int64_t length = decoding.max_length();
    require(decoding.vocabulary() > 1, "the vocabulary must have more than one token");
    const TokenRules rules(rule_settings, inputs, decoding, model.kind);
    if (args.wants_output(kSilence)) give(kSilence, silence_of(decoding, width));
    std::vector<Beams> entries;
    entries.reserve(batch);
    for (int64_t entry = 0; entry < batch; ++entry) entries.emplace_back(settings, entry);
    const int64_t kept_steps = args.wants_output(kStepScores) ? length - decoding.length() : 1;
    Tensor step_scores = zeros(ElementType::kFloat, {kept_steps, batch, width, decoding.vocabulary()});
    search(decoding, rules, entries, step_scores, args.workspace());

    auto* row = args.allocate(kSequences, ElementType::kInt32, {batch, returned, length}).data<int32_t>();
    std::vector<float> scores;
    for (Beams& entry : entries) {
      for (const auto& [score, tokens] : std::span(entry.finish(decoding)).first(returned)) {
        row = std::fill_n(std::ranges::copy(tokens, row).out, length - std::ssize(tokens), model.pad_token);
        scores.push_back(score);
      }
    }
    give(kSequenceScores, Tensor::of({batch, returned}, scores));
    give(kStepScores, step_scores);
  }
};

struct WhisperBeamSearch : BeamSearch {
  explicit WhisperBeamSearch(const Attributes& attributes) : BeamSearch(attributes, ModelKind::kWhisper) {}
};

}  // namespace

SARDONYX_OP(microsoft, BeamSearch, BeamSearch, .inputs = {2, kVariadic}, .outputs = {1, 3},
            .traits = kTakesHalves);
SARDONYX_OP(microsoft, WhisperBeamSearch, WhisperBeamSearch, .inputs = {2, kVariadic}, .outputs = {1, 5},
            .traits = kTakesHalves);

}  // namespace sardonyx
