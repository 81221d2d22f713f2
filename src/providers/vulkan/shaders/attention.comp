#version 450
#extension GL_GOOGLE_include_directive : require
// softmax(masks(scale * Q K')) V with a running softmax, so that no score leaves the workgroup. A workgroup takes
// a tile of one head's queries through all its keys; a thread holds 2 queries x 4 keys, and then 2 x 4 features
// of each block of the values.

#include "common.glsl"
#include "activations.glsl"

layout(push_constant) uniform Parameters {
  uint head_count;
  uint queries;
  uint depth;
  uint value_depth;
  // Between rows, and between columns.
  ivec2 query_strides;
  ivec2 key_strides;
  ivec2 value_strides;
  ivec2 result_strides;
  ivec2 mask_strides[3];
  int mask_kinds[3];
  float mask_fills[3];
  float scale;
  float softcap;
  int left_window;
  int right_window;
  int zero_rows;
};

layout(constant_id = 0) const uint kValueBlocks = 2;
layout(constant_id = 1) const int kMasks = 0;

// As in kernels/attention/attention.h.
const int kAddsMask = 0, kKeepsWhereTrue = 1, kMultiplies = 3, kAtLeast = 4, kAtMost = 5;
const int kZeroesNoRows = 0, kZeroesNanRows = 2;

struct Head {
  int query;
  int key;
  int value;
  int result;
  int masks[3];
  int key_count;
  int position;
};

READS(0, float, query);
READS(1, float, key);
READS(2, float, value);
READS(3, Head, heads);
READS(4, uint, mask_0);
READS(5, uint, mask_1);
READS(6, uint, mask_2);
WRITES(7, float, result);

const uint kTile = kAttentionTile;
const uint kLanes = kTile / 4;  // The threads that share two queries.

shared float query_tile[kTile][kTile + 1];
shared float other_tile[kTile][kTile + 1];  // Keys, then values.
shared float weights[kTile][kTile + 1];
shared float lane_peaks[kTile][kLanes];

// Copies a tile from `row` and `column` on; what lies beyond `rows` or `columns` is 0.
#define FETCH(tile, source, start, strides, row, rows, column, columns)                               \
  for (uint slot = gl_LocalInvocationID.x; slot < kTile * kTile; slot += kGroupSize) {                \
    const ivec2 at = ivec2(row + slot / kTile, column + slot % kTile);                                \
    const bool inside = at.x < int(rows) && at.y < int(columns);                                      \
    tile[slot / kTile][slot % kTile] = inside ? source[start + at.x * strides.x + at.y * strides.y] : 0.0; \
  }

float under_mask(int i, float score, uint word) {
  const float term = uintBitsToFloat(word);
  if (mask_kinds[i] == kAddsMask) return score + term;
  if (mask_kinds[i] == kMultiplies) return score * term;
  if (mask_kinds[i] == kAtLeast) return score < term ? term : score;
  if (mask_kinds[i] == kAtMost) return score > term ? term : score;
  return (word != 0u) == (mask_kinds[i] == kKeepsWhereTrue) ? score : mask_fills[i];
}

float masked(Head head, float product, int row, int column) {
  const int ahead = column - (head.position + row);
  if (row >= queries || column >= head.key_count || ahead < -left_window || ahead > right_window) return -INFINITY;
  float score = product * scale;
  if (softcap != 0.0) score = softcap * hyperbolic_tangent(score / softcap);
#define MASK_WORD(source, i) source[head.masks[i] + row * mask_strides[i].x + column * mask_strides[i].y]
  if (kMasks > 0) score = under_mask(0, score, MASK_WORD(mask_0, 0));
  if (kMasks > 1) score = under_mask(1, score, MASK_WORD(mask_1, 1));
  if (kMasks > 2) score = under_mask(2, score, MASK_WORD(mask_2, 2));
  return score;
}

void main() {
  const uint tiles = (queries + kTile - 1) / kTile;
  const uint bands = (value_depth + kValueBlocks * kTile - 1) / (kValueBlocks * kTile);
  if (group_index() >= head_count * tiles * bands) return;
  const Head head = heads[group_index() / (tiles * bands)];
  const int first_query = int(group_index() % tiles * kTile);
  const uint first_feature = group_index() / tiles % bands * kValueBlocks * kTile;
  const uint lane = gl_LocalInvocationID.x % kLanes;
  const uint row = gl_LocalInvocationID.x / kLanes * 2;

  // A peak stays at -INFINITY while all of its row is masked. INFINITY marks a row whose softmax is NaN.
  vec2 peak = vec2(-INFINITY);
  vec2 total = vec2(0.0);
  mat2x4 sums[kValueBlocks];
  [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) sums[block] = mat2x4(0.0);

  // Keys outside the window of every query here are skipped.
  const int begin = max(head.position + first_query - left_window, 0);
  const int end = min(head.position + first_query + int(kTile) + right_window, head.key_count);
  for (int first_key = begin; first_key < end; first_key += int(kTile)) {
    mat2x4 scores = mat2x4(0.0);
    for (uint feature = 0; feature < depth; feature += kTile) {
      FETCH(query_tile, query, head.query, query_strides, first_query, queries, feature, depth)
      FETCH(other_tile, key, head.key, key_strides, first_key, end, feature, depth)
      barrier();
      for (uint k = 0; k < min(depth - feature, kTile); ++k) {
        vec4 keys;
        [[unroll]] for (uint j = 0; j < 4; ++j) keys[j] = other_tile[lane + j * kLanes][k];
        scores += outerProduct(keys, vec2(query_tile[row][k], query_tile[row + 1][k]));
      }
      barrier();
    }

    [[unroll]] for (uint i = 0; i < 2; ++i) {
      float largest = peak[i];
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        scores[i][j] = masked(head, scores[i][j], first_query + int(row + i), first_key + int(lane + j * kLanes));
        largest = max(largest, is_nan(scores[i][j]) ? INFINITY : scores[i][j]);
      }
      lane_peaks[row + i][lane] = largest;
    }
    barrier();
    [[unroll]] for (uint i = 0; i < 2; ++i) {
      float largest = peak[i];
      for (uint other = 0; other < kLanes; ++other) largest = max(largest, lane_peaks[row + i][other]);
      const bool weighs = is_finite(largest);
      const float decay = weighs ? exp(peak[i] - largest) : 1.0;
      peak[i] = largest;
      total[i] *= decay;
      [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) sums[block][i] *= decay;
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        weights[row + i][lane + j * kLanes] = weighs ? exp(scores[i][j] - largest) : 0.0;
      }
    }

    [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) {
      const uint feature = first_feature + block * kTile;
      FETCH(other_tile, value, head.value, value_strides, first_key, end, feature, value_depth)
      barrier();
      for (uint k = 0; k < min(uint(end - first_key), kTile); ++k) {
        const vec2 weight = vec2(weights[row][k], weights[row + 1][k]);
        vec4 features;
        [[unroll]] for (uint j = 0; j < 4; ++j) features[j] = other_tile[k][lane + j * kLanes];
        sums[block] += outerProduct(features, weight);
        if (block == 0) total += weight;
      }
      barrier();
    }
  }

  [[unroll]] for (uint i = 0; i < 2; ++i) {
    const int at_query = first_query + int(row + i);
    const bool zeros =
        head.key_count == 0 || zero_rows == kZeroesNanRows || (zero_rows != kZeroesNoRows && has_sign(peak[i]));
    [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) {
      vec4 features = sums[block][i];
      [[dont_unroll]] for (uint j = 0; j < 4; ++j, features = features.yzwx) {
        const int feature = int(first_feature + block * kTile + lane + j * kLanes);
        if (at_query >= queries || feature >= value_depth) continue;
        // Weights of zero still make NaN of a value that is not finite.
        const float unweighed = zeros && is_finite(features.x) ? 0.0 : NAN;
        result[head.result + at_query * result_strides.x + feature * result_strides.y] =
            is_finite(peak[i]) ? features.x / total[i] : unweighed;
      }
    }
  }
}
