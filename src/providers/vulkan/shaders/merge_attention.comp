#version 450
#extension GL_GOOGLE_include_directive : require
// Finishes attention whose keys were split among workgroups. A thread takes one feature of one query.

#include "common.glsl"
#include "running_softmax.glsl"

READS(0, uint, partial);
READS(1, Head, heads);
WRITES(2, float, result);

void main() {
  const uint feature = thread_index() % value_depth;
  const uint query = thread_index() / value_depth % queries;
  const uint head = thread_index() / value_depth / queries;
  if (head >= head_count) return;
  int peak = kHidden;
  for (uint part = 0; part < parts; ++part) peak = max(peak, int(partial[part_position(head, query, part)]));
  vec2 total_and_sum = vec2(0.0);
  for (uint part = 0; part < parts; ++part) {
    const uint start = part_position(head, query, part);
    total_and_sum +=
        weight_of(int(partial[start]), peak) * uintBitsToFloat(uvec2(partial[start + 1], partial[start + 2 + feature]));
  }
  result[result_position(heads[head], query, feature)] = normalized(heads[head], peak, total_and_sum.x, total_and_sum.y);
}
