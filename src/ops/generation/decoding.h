#pragma once

#include "ops/generation/named_inputs.h"
#include "ops/generation/text_model.h"

namespace sardonyx {

using Tokens = std::vector<int32_t>;

/// The sequences of one run of a search, `beams` for each entry of the batch, and the model's state for them.
///
/// Beams share their prompt, which is therefore decoded once. After that each has a slot, which is its row in
/// the decoder's inputs. A beam takes over its parent's slot, so caches are copied only where a beam forks.
class Decoding {
 public:
  /// Runs the model on the prompts.
  Decoding(const TextModel& model, TextModel::State& state, const NamedInputs& inputs, int64_t beams);

  int64_t batch() const { return batch_; }
  int64_t vocabulary() const { return vocabulary_; }
  int64_t max_length() const { return max_length_; }
  int64_t prompt_length() const { return prompt_length_; }
  int64_t length() const { return length_; }
  const Tokens& tokens(int64_t beam) const { return sequences_[beam]; }
  /// Of the token that follows `tokens(beam)`.
  const float* logits(int64_t beam) const;

  /// A beam to come: one of the present ones, of the same entry of the batch, and one more token.
  struct Choice {
    int64_t parent;
    int32_t token;
  };
  void append(std::span<const Choice> choices);
  /// Runs the model on the tokens that `append` has added.
  void decode();

 private:
  void read_prompts(const NamedInputs& inputs);
  void make_masks(const NamedInputs& inputs);
  void start();
  void add_empty_caches();
  void give_caches_room();
  void spread_over_beams();
  void move_to_slots(std::span<const Choice> choices);

  Value input_for(const Network::Input& input) const;
  /// `rows_ x (length_ - first)` values, from a function of the beam and the position.
  Tensor by_slot(int64_t first, FunctionRef<int64_t(int64_t beam, int64_t position)> value) const;
  std::vector<Value> run(const Network& network, Body::Frame& frame) const;
  void take_results(std::vector<Value> results, int64_t first_cache, int64_t cache_count);

  const TextModel& model_;
  TextModel::State& state_;
  const Args& args_;
  int64_t beams_;
  int64_t batch_ = 0;
  int64_t prompt_length_ = 0;
  int64_t max_length_ = 0;
  int64_t vocabulary_ = 0;
  int64_t length_ = 0;
  /// How many positions the caches hold.
  int64_t decoded_ = 0;
  /// Of the model's inputs: one for each entry of the batch at first, and then for each beam.
  int64_t rows_ = 0;
  std::vector<Tokens> sequences_;
  std::vector<int64_t> slots_;

  Tensor source_;
  /// Of the source, which for GPT is the prompt.
  Tensor mask_;
  Tensor encoded_;
  /// For GPT: of each prompt's tokens, and of the one after them.
  std::vector<Tokens> positions_;
  std::vector<Value> caches_;
  Tensor logits_;
};

}  // namespace sardonyx
