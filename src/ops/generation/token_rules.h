#pragma once

#include "ops/generation/decoding.h"

namespace sardonyx {

/// What a search does to the scores of the next token before it chooses: penalties and bans.
class TokenRules {
 public:
  /// What the attributes say.
  struct Settings {
    Settings(const Attributes& attributes, const TextModel& model);

    int64_t unrepeated_size;
    float temperature;
    float presence_penalty;
    int64_t end_token;
    // Whisper's.
    int64_t first_timestamp;
    int64_t never_with_timestamps[2];
    int64_t only_before_timestamps[3];
  };

  TokenRules(const Settings& settings, const NamedInputs& inputs, const Decoding& decoding, ModelKind kind);

  /// For a sequence of this entry of the batch.
  void apply(int64_t entry, const Tokens& tokens, std::span<float> scores) const;

 private:
  void penalize_repetition(Tokens tokens, std::span<float> scores) const;
  void order_timestamps(const Tokens& tokens, std::span<float> scores) const;
  void force_token(int64_t entry, int64_t step, std::span<float> scores) const;

  const Settings& settings_;
  int64_t prompt_length_;
  int64_t min_length_;
  float repetition_penalty_;
  float temperature_;
  bool has_timestamps_;
  const Tensor* allowed_;
  const Tensor* allowed_first_;
  const Tensor* present_;
  const Tensor* forced_;
};

}  // namespace sardonyx
