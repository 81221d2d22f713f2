// The operands, masks and results of the two attention shaders. Constants from 7 on are the includer's.

#include "activations.glsl"
#include "quads.glsl"
#include "running_softmax.glsl"

#define SUBGROUPS_CONSTANT 0
#include "lanes.glsl"
layout(constant_id = 1) const int kMasks = 0;
layout(constant_id = 2) const int kEncoding = kFloats;  // Of the keys and values.
layout(constant_id = 3) const bool kQueriesAligned = false;
layout(constant_id = 4) const bool kKeysAligned = false;
layout(constant_id = 5) const bool kValuesAligned = false;
layout(constant_id = 6) const uint kDepthQuads = 16;

READS_QUADS(0, query, kFloats, kQueriesAligned)
READS_QUADS(1, key, kEncoding, kKeysAligned)
READS_QUADS(2, value, kEncoding, kValuesAligned)
READS(3, Head, heads);
READS(4, uint, mask_0);
READS(5, uint, mask_1);
READS(6, uint, mask_2);
WRITES(7, uint, result);

// As in kernels/attention/attention.h.
const uint kAddsMask = 0, kKeepsWhereTrue = 1, kKeepsWhereFalse = 2, kMultiplies = 3, kAtLeast = 4;

// The keys that this workgroup takes.
int keys_begin;
int keys_end;

// Shares out, in whole tiles, the keys that queries at these positions see. The host need not know how many they are.
void take_keys(int first_position, int last_position, int key_count, uint part, int tile) {
  const int begin = max(first_position - left_window, 0);
  const int end = min(last_position + right_window + 1, key_count);
  const int share = int((max(end - begin, 0) + tile * parts - 1) / (tile * parts)) * tile;
  keys_begin = begin + int(part) * share;
  keys_end = min(keys_begin + share, end);
}

vec4 query_quad(Head head, uint row, uint feature) {
  return uintBitsToFloat(fetch_query(head.query + row * query_strides.x + feature * query_strides.y,
                                     query_strides.y, row < queries ? int(depth - feature) : 0));
}
uvec4 key_quad(Head head, int key, uint feature, int count) {
  return fetch_key(head.key + key * key_strides.x + feature * key_strides.y, key_strides.y, count);
}
uvec4 value_quad(Head head, int key, uint feature, int count) {
  return fetch_value(head.value + key * value_strides.x + feature * value_strides.y, value_strides.y, count);
}

// A key outside a query's window does not reach it at all, while a masked one has the weight 0.
bool sees(Head head, uint query, int key) {
  const int ahead = key - (head.position + int(query));
  return query < queries && key < keys_end && ahead >= -left_window && ahead <= right_window;
}

// On the bits of floats.
uint under_mask(int i, uint score, uint word) {
  const uint kind = mask_kinds >> 4 * i & 15u;
  if (kind == kKeepsWhereTrue || kind == kKeepsWhereFalse) {
    return (word != 0u) == (kind == kKeepsWhereTrue) ? score : mask_fills[i];
  }
  const float a = uintBitsToFloat(score);
  const float b = uintBitsToFloat(word);
  if (is_nan(a) || is_nan(b)) return kNan;
  if (kind == kAddsMask) {
    if (!is_finite(a)) return is_finite(b) || score == word ? score : kNan;
    if (!is_finite(b)) return word;
    // The sum of two lowest floats would overflow.
    precise const float halved = 0.5 * a + 0.5 * b;
    return abs(halved) < exp2(127.0) ? floatBitsToUint(2.0 * halved) : halved < 0.0 ? kMinusInfinity : kInfinity;
  }
  if (kind == kMultiplies) {
    if (is_finite(a) && is_finite(b)) return floatBitsToUint(a * b);
    return rank_of(score) == 0 || rank_of(word) == 0 ? kNan : (score ^ word) & 0x80000000u | kInfinity;
  }
  return (rank_of(score) < rank_of(word)) == (kind == kAtLeast) ? word : score;
}

int masked(Head head, float product, uint query, int key) {
  if (!sees(head, query, key)) return kHidden;
  float scaled = product * scale;
  if (softcap != 0.0) scaled = softcap * hyperbolic_tangent(scaled / softcap);
  uint score = floatBitsToUint(scaled);
#define MASK_WORD(source, i) source[head.masks[i] + query * mask_strides[i].x + key * mask_strides[i].y]
  if (kMasks > 0) score = under_mask(0, score, MASK_WORD(mask_0, 0));
  if (kMasks > 1) score = under_mask(1, score, MASK_WORD(mask_1, 1));
  if (kMasks > 2) score = under_mask(2, score, MASK_WORD(mask_2, 2));
  return score_of(score);
}

// A sink counts as a key of the first part.
int first_peak(Head head, uint part) { return part == 0 ? score_of(head.sink) : kHidden; }

void store(uint head_index, uint query, uint part, uint feature, int peak, float total, vec4 sums) {
  if (query >= queries) return;
  const Head head = heads[head_index];
  const uint start = part_position(head_index, query, part);
  total += weight_of(first_peak(head, part), peak);
  if (parts > 1 && feature == 0) {
    result[start] = uint(peak);
    result[start + 1] = floatBitsToUint(total);
  }
  [[dont_unroll]] for (const uint end = min(feature + 4, value_depth); feature < end; ++feature, sums = sums.yzwx) {
    result[parts > 1 ? start + 2 + feature : result_position(head, query, feature)] =
        floatBitsToUint(parts > 1 ? sums.x : normalized(head, peak, total, sums.x));
  }
}
