#include "ops/generation/token_rules.h"

#include <limits>

#include "kernels/vector/softmax.h"
#include "ops/text/ngrams.h"

namespace sardonyx {
namespace {

constexpr float kBanned = std::numeric_limits<float>::lowest();
constexpr int64_t kLeast = std::numeric_limits<int32_t>::min();
constexpr int64_t kMost = std::numeric_limits<int32_t>::max();

/// Those of the tokens `first..end` that the vocabulary has.
void ban(std::span<float> scores, int64_t first, int64_t end) {
  for (int64_t token = std::max<int64_t>(first, 0); token < std::min<int64_t>(end, std::ssize(scores));
       ++token)
    scores[token] = kBanned;
}

void ban(std::span<float> scores, int64_t token) {
  if (token >= 0 && token < std::ssize(scores)) scores[token] = kBanned;
}

void ban_masked(std::span<float> scores, const int32_t* allowed) {
  for (size_t token = 0; token < scores.size(); ++token) {
    if (allowed[token] == 0) scores[token] = kBanned;
  }
}

}  // namespace

// Exports from before these attributes rely on the order of Whisper's special tokens.
TokenRules::Settings::Settings(const Attributes& attributes, const TextModel& model)
    : unrepeated_size(attributes.integer("no_repeat_ngram_size", 0)),
      temperature(attributes.real("temperature", 1)),
      presence_penalty(attributes.real("presence_penalty", 0)),
      end_token(model.end_token),
      first_timestamp(attributes.integer("beginning_timestamp_token_id", end_token + 107)),
      never_with_timestamps{attributes.integer("no_timestamps_token_id", end_token + 106),
                            attributes.integer("start_of_lm_token_id", end_token + 103)},
      only_before_timestamps{model.start_token, attributes.integer("translate_token_id", end_token + 101),
                             attributes.integer("transcribe_token_id", end_token + 102)} {}

TokenRules::TokenRules(const Settings& settings, const NamedInputs& inputs, const Decoding& decoding,
                       ModelKind kind)
    : settings_(settings),
      prompt_length_(decoding.prompt_length()),
      min_length_(inputs.integer("min_length", 0, kLeast, kMost)),
      repetition_penalty_(inputs.real("repetition_penalty", 1)),
      temperature_(inputs.real("temperature", settings.temperature)),
      has_timestamps_(inputs.integer("logits_processor", 0, 0, kMost) == 1 && kind == ModelKind::kWhisper),
      allowed_(inputs.integers("vocab_mask", {decoding.vocabulary()})),
      allowed_first_(inputs.integers("prefix_vocab_mask", {decoding.batch(), decoding.vocabulary()})),
      present_(inputs.integers("presence_mask", {decoding.batch(), decoding.vocabulary()})),
      forced_(inputs.integers("extra_decoding_ids", {decoding.batch(), -1})) {
  require(repetition_penalty_ > 0, "repetition_penalty must be positive, but is {}", repetition_penalty_);
  require(
      !has_timestamps_ || (settings.first_timestamp > 0 && settings.first_timestamp < decoding.vocabulary()),
      "the first timestamp, {}, is outside the vocabulary of {}", settings.first_timestamp,
      decoding.vocabulary());
}

void TokenRules::apply(int64_t entry, const Tokens& tokens, std::span<float> scores) const {
  const int64_t step = std::ssize(tokens) - prompt_length_;
  const auto row_of = [&](const Tensor* matrix) { return matrix->data<int32_t>() + entry * scores.size(); };
  if (repetition_penalty_ != 1) penalize_repetition(tokens, scores);
  if (settings_.unrepeated_size > 0) {
    for_each_repeating_token<int32_t>(tokens, settings_.unrepeated_size,
                                      [&](int32_t token) { ban(scores, token); });
  }
  if (allowed_ != nullptr) ban_masked(scores, allowed_->data<int32_t>());
  if (allowed_first_ != nullptr && step == 0) ban_masked(scores, row_of(allowed_first_));
  if (std::ssize(tokens) < min_length_) ban(scores, settings_.end_token);
  if (temperature_ > 0 && temperature_ != 1) {
    for (float& score : scores) score /= temperature_;
  }
  if (present_ != nullptr) {
    const int32_t* count = row_of(present_);
    for (float& score : scores) score -= static_cast<float>(*count++) * settings_.presence_penalty;
  }
  if (has_timestamps_) order_timestamps(tokens, scores);
  if (forced_ != nullptr) force_token(entry, step, scores);
}

void TokenRules::penalize_repetition(Tokens tokens, std::span<float> scores) const {
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  for (const int32_t token : tokens) {
    if (token < 0 || token >= std::ssize(scores)) continue;
    float& score = scores[token];
    score = score < 0 ? score * repetition_penalty_ : score / repetition_penalty_;
  }
}

/// Whisper's timestamps never go back, and after the first they come in pairs: an end and the next start.
void TokenRules::order_timestamps(const Tokens& tokens, std::span<float> scores) const {
  constexpr int64_t kLatestStart = 50;
  const int64_t first = settings_.first_timestamp;
  const int64_t end = std::ssize(scores);
  const auto is_timestamp = [&](int32_t token) { return token >= first; };
  const bool has_started = std::any_of(tokens.begin(), tokens.end() - 1, is_timestamp);
  const bool awaits_partner = has_started && is_timestamp(tokens.back()) && !is_timestamp(tokens.end()[-2]);

  for (const int64_t token : settings_.never_with_timestamps) ban(scores, token);
  if (has_started) {
    for (const int64_t token : settings_.only_before_timestamps) ban(scores, token);
  } else {
    ban(scores, first + kLatestStart + 1, end);
  }
  if (awaits_partner) {
    ban(scores, 0, settings_.end_token);
  } else if (is_timestamp(tokens.back())) {
    ban(scores, first, end);
  }
  if (const auto last = std::find_if(tokens.rbegin(), tokens.rend(), is_timestamp); last != tokens.rend())
    ban(scores, first, int64_t{*last} + (awaits_partner ? 0 : 1));
  // A timestamp must follow if they are together likelier than any word.
  if (kernels::log_sum_exp(scores.data() + first, end - first) > std::ranges::max(scores.first(first)))
    ban(scores, 0, first);
}

/// A negative token ends an entry's list.
void TokenRules::force_token(int64_t entry, int64_t step, std::span<float> scores) const {
  const int64_t length = forced_->shape()[1];
  if (step >= length) return;
  const std::span<const int32_t> tokens = forced_->values<int32_t>().subspan(entry * length, step + 1);
  if (std::ranges::min(tokens) < 0) return;
  require(tokens.back() < std::ssize(scores), "extra_decoding_ids holds {}, which is outside the vocabulary",
          tokens.back());
  ban(scores, 0, std::ssize(scores));
  scores[tokens.back()] = 0;
}

}  // namespace sardonyx
