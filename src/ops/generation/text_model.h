#pragma once

// The model inside a search operator: its subgraphs, and what each of their inputs is for.

#include <algorithm>
#include <optional>

#include "graph/attributes.h"
#include "runtime/body.h"

namespace sardonyx {

enum class ModelKind { kGpt, kT5, kWhisper };

enum class Role {
  kTokens,
  kPositions,
  kMask,
  /// The encoder's input, its mask and its result.
  kSource,
  kSourceMask,
  kEncoded,
  /// Keys and values, as `batch x heads x positions x features`. GPT stacks the two along a further axis.
  kCache,
  kPastLength,
  kBeamWidth,
  kCacheIndirection,
};

struct Network {
  struct Input {
    std::string name;
    Role role;
    /// What the subgraph is optimised for.
    Type type;
  };

  std::string_view name;
  std::vector<Input> inputs;
  Body body = {};

  int64_t count(Role role) const { return std::ranges::count(inputs, role, &Input::role); }
  /// Whether its caches have room for the longest sequence from the start, and are appended to in place.
  bool has_roomy_caches() const { return count(Role::kPastLength) > 0; }
};

struct TextModel {
  /// One caller's runners.
  struct State {
    Body::Frame opening;
    Body::Frame decoder;
  };

  TextModel(const Attributes& attributes, ModelKind usual_kind);

  /// `input_count` is the most that the operator takes.
  void infer(Inference& node, size_t input_count) const;
  void prepare(Preparation& preparation);

  /// The first of the decoder's caches. The others hold the encoder's keys and values.
  int64_t growing_caches() const { return decoder.count(Role::kCache) / (kind == ModelKind::kGpt ? 1 : 2); }

  ModelKind kind;
  int32_t end_token;
  int32_t pad_token;
  int32_t start_token;
  /// Less than the logits if those are padded; -1 stands for all.
  int64_t vocabulary;
  Network decoder;
  /// What runs first: the encoder, or a decoder for prompts.
  std::optional<Network> opening;
};

}  // namespace sardonyx
