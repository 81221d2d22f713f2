#version 450
#extension GL_GOOGLE_include_directive : require
// softmax(masks(scale * Q K')) V with a running softmax, so that no score leaves the workgroup. A workgroup keeps
// a tile of one head's queries in shared memory, and takes it through a part of the keys. Those, and then the
// values, pass in square slabs, each fetched while the one before is multiplied. A thread holds kRows queries x 4
// keys, and kRows x 4 features of each block of the values.

#include "common.glsl"
#include "scores.glsl"

layout(constant_id = 7) const uint kRows = 4;
layout(constant_id = 8) const uint kValueBlocks = 2;
// If not, the heads are too large for shared memory.
layout(constant_id = 9) const bool kHoldsQueries = true;

const uint kTile = kAttentionTile;
const uint kLanes = kTile / 4;  // The threads that share a query.
const uint kRowThreads = kGroupSize / kLanes;
const uint kTileRows = kRows * kRowThreads;
// Odd pitches spread the rows over the banks.
const uint kQueryPitch = kDepthQuads | 1;
const uint kPitch = kLanes + 1;

shared vec4 held_queries[kHoldsQueries ? kTileRows * kQueryPitch : 1];
shared vec4 slab[kTile * kPitch];
// A lane's four keys lie kLanes apart. A negative weight marks a key that the query does not see.
shared vec4 weights[kTileRows * kLanes];

Head head;
uint lane;
uint own_row;
uvec4 next[2];
vec4 sums[kValueBlocks][kRows];

void fetch_slab(bool of_keys, int first_key, uint first_feature) {
  [[unroll]] for (uint i = 0; i < 2; ++i) {
    const int key = first_key + int(own_row + i * kRowThreads);
    const uint feature = first_feature + 4 * lane;
    const int count = key < keys_end ? int((of_keys ? depth : value_depth) - feature) : 0;
    next[i] = of_keys ? key_quad(head, key, feature, count) : value_quad(head, key, feature, count);
  }
}

void publish_slab() {
  barrier();
  [[unroll]] for (uint i = 0; i < 2; ++i) slab[(own_row + i * kRowThreads) * kPitch + lane] = decoded(kEncoding, next[i]);
  barrier();
}

// One vector of each of a lane's keys.
mat4 slab_block(uint key, uint quad) {
  mat4 block;
  [[unroll]] for (uint j = 0; j < 4; ++j) block[j] = slab[(key + j * kLanes) * kPitch + quad];
  return block;
}

void add_values(uint block, uint key_count, bool sees_all) {
  for (uint key = 0; key < min(key_count, kLanes); ++key) {
    const mat4 values = slab_block(key, lane);
    vec4 weight[kRows];
    [[unroll]] for (uint i = 0; i < kRows; ++i) weight[i] = weights[(own_row + i * kRowThreads) * kLanes + key];
    if (sees_all) {
      [[unroll]] for (uint i = 0; i < kRows; ++i) sums[block][i] = plus_product(sums[block][i], values, weight[i]);
      continue;
    }
    [[unroll]] for (uint i = 0; i < 4 * kRows; ++i) {
      const float factor = weight[i / 4][i % 4];
      sums[block][i / 4] = factor >= 0.0 ? fma(values[i % 4], vec4(factor), sums[block][i / 4]) : sums[block][i / 4];
    }
  }
}

void main() {
  const uint tiles = (queries + kTileRows - 1) / kTileRows;
  const uint bands = (value_depth + kValueBlocks * kTile - 1) / (kValueBlocks * kTile);
  const uint head_index = group_index() / (tiles * bands * parts);
  if (head_index >= head_count) return;
  head = heads[head_index];
  // Under a causal mask the last queries take the longest, so they start first.
  const uint first_query = (tiles - 1 - group_index() % tiles) * kTileRows;
  const uint first_feature = group_index() / tiles % bands * kValueBlocks * kTile;
  const uint part = group_index() / (tiles * bands) % parts;
  const uint last_query = min(first_query + kTileRows, queries) - 1;
  lane = own_thread() % kLanes;
  own_row = own_thread() / kLanes;
  take_keys(head.position + int(first_query), head.position + int(last_query), head.key_count, part, int(kTile));

  for (uint slot = own_thread(); kHoldsQueries && slot < kTileRows * kDepthQuads; slot += kGroupSize) {
    const uint row = slot / kDepthQuads;
    held_queries[row * kQueryPitch + slot % kDepthQuads] = query_quad(head, first_query + row, slot % kDepthQuads * 4);
  }
  ivec4 peaks = ivec4(first_peak(head, part));
  vec4 totals = vec4(0.0);
  [[unroll]] for (uint i = 0; i < kValueBlocks * kRows; ++i) sums[i / kRows][i % kRows] = vec4(0.0);

  fetch_slab(true, keys_begin, 0);
  for (int first_key = keys_begin; first_key < keys_end; first_key += int(kTile)) {
    mat4 products = mat4(0.0);
    [[dont_unroll]] for (uint first_quad = 0; first_quad < kDepthQuads; first_quad += kLanes) {
      publish_slab();
      const bool is_last = first_quad + kLanes >= kDepthQuads;
      fetch_slab(!is_last, first_key, is_last ? first_feature : 4 * first_quad + kTile);
      for (uint quad = first_quad; quad < min(first_quad + kLanes, kDepthQuads); ++quad) {
        const mat4 keys = transpose(slab_block(lane, quad - first_quad));
        [[unroll]] for (uint i = 0; i < kRows; ++i) {
          const uint row = own_row + i * kRowThreads;
          const vec4 features =
              kHoldsQueries ? held_queries[row * kQueryPitch + quad] : query_quad(head, first_query + row, 4 * quad);
          products[i] = plus_product(products[i], keys, features);
        }
      }
    }

    ivec4 scores[kRows];
    ivec4 raised = peaks;
    [[unroll]] for (uint i = 0; i < kRows; ++i) {
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        scores[i][j] =
            masked(head, products[i][j], first_query + own_row + i * kRowThreads, first_key + int(lane + j * kLanes));
        raised[i] = max(raised[i], scores[i][j]);
      }
    }
    raised = max_across(raised, kLanes);
    [[unroll]] for (uint i = 0; i < kRows; ++i) {
      const uint row = own_row + i * kRowThreads;
      const float decay = weight_of(peaks[i], raised[i]);
      totals[i] *= decay;
      [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) sums[block][i] *= decay;
      vec4 weight;
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        weight[j] = weight_of(scores[i][j], raised[i]);
        totals[i] += weight[j];
        if (!sees(head, first_query + row, first_key + int(lane + j * kLanes))) weight[j] = -1.0;
      }
      weights[row * kLanes + lane] = weight;
    }
    peaks = raised;

    const bool sees_all = sees(head, first_query, first_key + int(kTile) - 1) && sees(head, last_query, first_key);
    [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) {
      publish_slab();
      const bool is_last = block + 1 == kValueBlocks;
      fetch_slab(is_last, first_key + (is_last ? int(kTile) : 0), is_last ? 0 : first_feature + (block + 1) * kTile);
      add_values(block, keys_end - first_key, sees_all);
    }
  }

  totals = sum_across(totals, kLanes, 1);
  // Selecting keeps the indices constant, and so the sums in registers, with one copy of the code.
  [[dont_unroll]] for (uint n = 0; n < kValueBlocks * kRows; ++n) {
    vec4 chosen = vec4(0.0);
    [[unroll]] for (uint i = 0; i < kValueBlocks * kRows; ++i) chosen = i == n ? sums[i / kRows][i % kRows] : chosen;
    store(head_index, first_query + own_row + n % kRows * kRowThreads, part, first_feature + n / kRows * kTile + 4 * lane,
          peaks[n % kRows], totals[n % kRows], chosen);
  }
}
