#pragma once

// The softmax of attention, fed a tile of keys at a time.

#include "kernels/attention/attention.h"

namespace sardonyx::kernels {

/// The products of some queries of a head with some keys.
struct ScoreTile {
  float* data;
  int64_t stride;
  int64_t first_query;
  int64_t queries;
  KeyRange keys;
};

/// For each query, over the keys so far: the largest score, the sum of the exponentials relative to that, and
/// the `value_depth` sums of the values weighted by them.
struct RunningSoftmax {
  float* peaks;
  float* sums;
  float* outputs;

  RunningSoftmax from(int64_t row, int64_t value_depth) const {
    return {peaks + row, sums + row, outputs + row * value_depth};
  }
};

/// Turns products into the weights of their values, and rescales what was summed under a lower peak.
void weigh_scores(const Attention& attention, const AttentionHead& head, const ScoreTile& tile,
                  const RunningSoftmax& running);

/// Adds what other keys gave the same queries.
void merge_softmax(const RunningSoftmax& other, int64_t queries, int64_t value_depth,
                   const RunningSoftmax& running);

/// Divides by the sums, into the attention's output.
void write_attended(const Attention& attention, const AttentionHead& head, int64_t first_query,
                    int64_t queries, const RunningSoftmax& running);

}  // namespace sardonyx::kernels
