#pragma once

// Linear attention. Each head has a state `S` of `depth x width`, and for each token:
//
//   S = keep * S;   update = rate * (value - key S);   S += key' update;   result = scale * query S

#include <span>

#include "kernels/recurrent/token_run.h"

namespace sardonyx::kernels {

/// `size` floats for each head of each token.
struct TokenHeads {
  const float* data = nullptr;
  int64_t heads = 1;
  int64_t size = 1;
  int64_t token_stride = heads * size;

  const float* at(int64_t token, int64_t head) const { return data + token * token_stride + head * size; }
};

/// There is a state for each head of `values`. Neighbouring states share the head of an operand that has
/// fewer, and neighbouring queries share a state if there are more of those.
struct LinearAttention {
  TokenHeads queries;
  TokenHeads keys;
  TokenHeads values;
  /// One factor for a state, or one for each of its rows. Without them, all is kept.
  TokenHeads keeps = {};
  /// Without them, the update is the value itself.
  TokenHeads rates = {};
  /// 0 stands for one over the root of the depth.
  float scale = 0;
  /// Whether states are stored as `width x depth`.
  bool is_transposed = false;
  /// Dense, with as many heads as the queries or the values, whichever have more.
  float* results = nullptr;
  /// If set, receives the updates, dense, with the heads of the values.
  float* updates = nullptr;
};

void attend_linearly(const LinearAttention& attention, std::span<const TokenRun> runs, Workspace& workspace);

}  // namespace sardonyx::kernels
