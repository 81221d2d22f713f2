#version 450
#extension GL_GOOGLE_include_directive : require
// Attention of few queries, as in decoding, whose cost is that of reading the keys and values. Those go straight to
// registers, once for kRows queries of the heads that share them. Each thread scores one key of a tile; then
// kValueLanes threads take each value, a vector each. Threads beyond an edge read what lies at it, since loads behind
// branches would wait for each other.

#include "common.glsl"
#include "scores.glsl"

layout(constant_id = 7) const uint kRows = 4;
layout(constant_id = 8) const uint kValueLanes = 16;

const uint kValuesAtOnce = kGroupSize / kValueLanes;

shared vec4 held_queries[kRows * kDepthQuads];
// Of each key for each row. A negative one marks a key that the query does not see.
shared vec4 weights[kGroupSize];

void main() {
  const uint row_count = sharing * queries;
  const uint tiles = (row_count + kRows - 1) / kRows;
  const uint first_head = group_index() / (tiles * parts) * sharing;
  if (first_head >= head_count) return;
  const uint first_row = group_index() % tiles * kRows;
  const uint part = group_index() / tiles % parts;
  const uint thread = own_thread();
  const Head common_head = heads[first_head];
  take_keys(common_head.position, common_head.position + int(queries) - 1, common_head.key_count, part, kGroupSize);

  // Rows beyond the last repeat it.
  const uvec4 rows = min(first_row + uvec4(0, 1, 2, 3), row_count - 1);
  const uvec4 row_heads = first_head + rows / queries;
  const uvec4 row_queries = rows % queries;
  ivec4 peaks = ivec4(kHidden);
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    const Head head = heads[row_heads[i]];
    peaks[i] = first_peak(head, part);
    if (thread < kDepthQuads) held_queries[i * kDepthQuads + thread] = query_quad(head, row_queries[i], 4 * thread);
  }
  barrier();

  vec4 totals = vec4(0.0);
  mat4 sums = mat4(0.0);
  const uint feature = thread % kValueLanes * 4;
  for (int first_key = keys_begin; first_key < keys_end; first_key += kGroupSize) {
    const int key = first_key + int(thread);
    vec4 products = vec4(0.0);
    for (uint quad = 0; quad < kDepthQuads; ++quad) {
      const int count = kKeysAligned ? 4 : int(depth - 4 * quad);
      const vec4 features = decoded(kEncoding, key_quad(common_head, min(key, keys_end - 1), 4 * quad, count));
      [[unroll]] for (uint i = 0; i < kRows; ++i) products[i] += dot(features, held_queries[i * kDepthQuads + quad]);
    }
    ivec4 scores = ivec4(kHidden);
    [[unroll]] for (uint i = 0; i < kRows; ++i) scores[i] = masked(heads[row_heads[i]], products[i], row_queries[i], key);
    const ivec4 raised = max_across(max(peaks, scores), kGroupSize);
    vec4 weight = vec4(0.0);
    [[unroll]] for (uint i = 0; i < kRows; ++i) {
      const float decay = weight_of(peaks[i], raised[i]);
      weight[i] = weight_of(scores[i], raised[i]);
      totals[i] = totals[i] * decay + weight[i];
      sums[i] *= decay;
      if (!sees(common_head, row_queries[i], key)) weight[i] = -1.0;
    }
    peaks = raised;
    barrier();
    weights[thread] = weight;
    barrier();

    for (uint round = 0; round < kValueLanes; ++round) {
      const uint slot = round * kValuesAtOnce + thread / kValueLanes;
      const vec4 features = decoded(kEncoding, value_quad(common_head, min(first_key + int(slot), keys_end - 1),
                                                          min(feature, (value_depth - 1) / 4 * 4),
                                                          kValuesAligned ? 4 : int(value_depth - feature)));
      weight = weights[slot];
      [[unroll]] for (uint i = 0; i < kRows; ++i) sums[i] += weight[i] >= 0.0 ? weight[i] * features : vec4(0.0);
    }
  }

  totals = sum_across(totals, kGroupSize, 1);
  [[unroll]] for (uint i = 0; i < kRows; ++i) sums[i] = sum_across(sums[i], kValuesAtOnce, kValueLanes);
  if (thread >= kValueLanes) return;
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    if (first_row + i < row_count) store(row_heads[i], row_queries[i], part, feature, peaks[i], totals[i], sums[i]);
  }
}
