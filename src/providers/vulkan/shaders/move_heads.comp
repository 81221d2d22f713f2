#version 450
#extension GL_GOOGLE_include_directive : require
// Moves heads to their place, which may be the end of a cache, with a bias and a rotary embedding on the way. A
// thread takes two neighbouring features, which are one word of a cache of halves.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"

layout(push_constant) uniform Parameters {
  // Between positions, heads and sequences, and then where the first starts.
  uvec4 source_place;
  uvec4 result_place;
  uint count;
  uint tokens;
  uint head_count;
  uint size;
  bool appends;
  int bias_start;  // Negative without a bias.
  uint turned_pairs;
  bool interleaved;
  uint table_width;
  uint table_rows;
  int rows_given;
  uint row_stride;  // Between sequences.
};

layout(constant_id = 0) const int kEncoding = kFloats;  // Of the result.

READS(0, float, source);
READS(1, float, bias);
READS(2, float, cosines);
READS(3, float, sines);
READS(4, uvec2, angle_rows);
READS(5, uvec2, progress);  // As sequences.comp writes it.
WRITES(6, uint, result);
#define FAULT_BINDING 7
#include "fault.glsl"

uint source_start;
uint head;
uint angles;

float biased(uint feature) {
  const float x = source[source_start + feature];
  return bias_start < 0 ? x : x + bias[bias_start + head * size + feature];
}

float turned(uint feature) {
  if (feature >= 2 * turned_pairs) return biased(feature);
  const bool is_second = interleaved ? feature % 2 == 1 : feature >= turned_pairs;
  const uint angle = angles + (interleaved ? feature / 2 : feature % turned_pairs);
  const uint distance = interleaved ? 1 : turned_pairs;
  const float other = is_second ? biased(feature - distance) : -biased(feature + distance);
  return biased(feature) * cosines[angle] + other * sines[angle];
}

uint start_in(uvec4 place, uint position, uint sequence) {
  return position * place.x + head * place.y + sequence * place.z + place.w;
}

void main() {
  if (thread_index() >= count) return;
  const uint pairs = (size + 1) / 2;
  const uint feature = thread_index() % pairs * 2;
  head = thread_index() / pairs % head_count;
  const uint token = thread_index() / pairs / head_count % tokens;
  const uint sequence = thread_index() / pairs / head_count / tokens;
  const uvec2 own = appends ? progress[sequence] : uvec2(0u, tokens);
  if (token >= own.y) return;

  if (turned_pairs > 0) {
    uvec2 row = uvec2(sequence * row_stride + token, 0u);
    if (rows_given != kNoRows) row = rows_given == kEveryRow ? angle_rows[row.x] : add64(angle_rows[0], row);
    if (!below64(row, uvec2(table_rows, 0u))) {
      raise_fault(row, kUnfitPosition);
      return;
    }
    angles = row.x * table_width;
  }
  source_start = start_in(source_place, token, sequence);
  const uint at = start_in(result_place, own.x + token, sequence) + feature;
  const bool has_second = feature + 1 < size;
  const vec2 pair = vec2(turned(feature), has_second ? turned(feature + 1) : 0.0);
  if (kEncoding != kFloats) {
    const int type = kEncoding == kFloat16s ? kFloat16 : kBfloat16;
    result[at / 2] = half_bits(type, pair.x) | half_bits(type, pair.y) << 16;
    return;
  }
  result[at] = floatBitsToUint(pair.x);
  if (has_second) result[at + 1] = floatBitsToUint(pair.y);
}
