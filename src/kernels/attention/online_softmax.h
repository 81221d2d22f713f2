#pragma once

// The softmax of attention, fed a tile of keys at a time.

#include "kernels/attention/attention.h"

namespace sardonyx::kernels {

/// One query of one head.
struct QueryRow {
  const AttentionHead* head;
  int64_t query;
};

/// Of heads that share their keys and values, with the queries in rising order.
using QueryRows = std::span<const QueryRow>;

/// For each row, over the keys so far: the largest score, the sum of the exponentials relative to that, and
/// the `value_depth` sums of the values weighted by them.
struct RunningSoftmax {
  float* peaks;
  float* sums;
  float* outputs;

  RunningSoftmax from(int64_t row, int64_t value_depth) const {
    return {peaks + row, sums + row, outputs + row * value_depth};
  }
};

/// What the kernels multiply the queries by: their products with the keys then lack only the softcap's tanh.
inline float query_factor(const Attention& attention) {
  return static_cast<float>(attention.softcap != 0 ? attention.scale / attention.softcap : attention.scale);
}

// Three kernels fill a `RunningSoftmax` with what a range of keys gives some rows.

/// For a handful of rows and keys, if they are plain floats.
void attend_briefly(const Attention& attention, QueryRows rows, KeyRange keys, const RunningSoftmax& running);
bool can_attend_briefly(const Attention& attention);
inline constexpr int64_t kMostBriefRows = 7;
inline constexpr int64_t kMostBriefKeys = 16;

/// For so few rows that memory sets the pace. It reads each key and value once, where it lies.
void attend_streaming(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace);

/// For more rows. A row's result depends on its panel, so they must be cut at multiples of `rows_in_panel`.
void attend_in_panels(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace);
int64_t rows_in_panel();

/// Adds what other keys gave the same rows.
void merge_softmax(const RunningSoftmax& other, int64_t rows, int64_t value_depth,
                   const RunningSoftmax& running);

/// Adds the sinks and divides by the sums, into the attention's output.
void write_attended(const Attention& attention, QueryRows rows, const RunningSoftmax& running);

}  // namespace sardonyx::kernels
