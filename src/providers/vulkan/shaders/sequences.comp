#version 450
#extension GL_GOOGLE_include_directive : require
// Reads the lengths of GroupQueryAttention's sequences, and checks them, so that the host can record a token without
// knowing them. For each sequence, one thread takes each head and one each new token.

#include "common.glsl"
#include "elements.glsl"
#include "heads.glsl"

layout(push_constant) uniform Parameters {
  uint batch;
  uint head_count;
  int tokens;
  int most_past;
  int most_length;
  bool brings_keys;
  bool has_added_counts;
  uint table_rows;  // Of the rotary tables, or 0.
  bool has_positions;
  uint position_stride;  // Between sequences; 0 if only the first position counts.
  // Between the heads of the operands, and between their sequences. Keys and values lie alike.
  uint sharing;
  uint query_start;
  uvec2 query_strides;
  uvec2 cache_strides;
  uvec2 result_strides;
  uvec2 mask_strides;
  bool has_sinks;
  uint usual_sink;
};

READS(0, int, last_positions);
READS(1, int, added_counts);
READS(2, uvec2, positions);
READS(3, uint, sinks);
WRITES(4, Head, heads);
WRITES(5, ivec2, progress);  // Of each sequence: its old positions in the cache, and its new ones.
WRITES(6, uvec2, angle_rows);
#define FAULT_BINDING 7
#include "fault.glsl"

uint offset(uvec2 strides, uint head, uint sequence) { return head * strides.x + sequence * strides.y; }

void main() {
  const uint sequence = thread_index() / (head_count + tokens);
  const uint item = thread_index() % (head_count + tokens);
  if (sequence >= batch) return;
  const int last = last_positions[sequence];
  int length = clamp(last, -1, most_length) + 1;
  int added = has_added_counts ? added_counts[sequence] : min(tokens, length);
  if (last < -1 || length > most_length || added < 0 || added > min(tokens, length) ||
      length - (brings_keys ? added : 0) > most_past) {
    raise_fault(add64(widened(kInt32, last), uvec2(1u, 0u)), kUnfitLength);
    length = added = 0;
  }
  const int past = length - added;
  if (item == 0) progress[sequence] = brings_keys ? ivec2(past, added) : ivec2(length, 0);

  if (item < head_count) {
    const int cache = int(offset(cache_strides, item / sharing, sequence));
    heads[sequence * head_count + item] =
        Head(int(query_start + offset(query_strides, item, sequence)), cache, cache,
             int(offset(result_strides, item, sequence)), int[](int(offset(mask_strides, item, sequence)), 0, 0),
             length, past, has_sinks ? sinks[item] : usual_sink);
  } else if (table_rows > 0) {
    const uint token = item - head_count;
    uvec2 row = uvec2(token < added ? past + token : 0u, 0u);
    if (has_positions) {
      row = position_stride == 0 ? add64(positions[0], uvec2(token, 0u)) : positions[sequence * position_stride + token];
    }
    const bool fits = below64(row, uvec2(table_rows, 0u));
    if (!fits) raise_fault(row, kUnfitPosition);
    angle_rows[sequence * tokens + token] = fits ? row : uvec2(0u);
  }
}
