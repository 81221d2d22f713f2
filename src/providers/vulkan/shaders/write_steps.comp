#version 450
#extension GL_GOOGLE_include_directive : require
// TensorScatter: copies `outer x steps x inner` words into a cache, from a position that each batch item has.

#include "common.glsl"
#include "elements.glsl"

layout(push_constant) uniform Parameters {
  uint count;
  uint steps;
  uint inner;
  uint capacity;
  uint blocks_per_item;
  bool wraps;
};

READS(0, uint, updates);
READS(1, uvec2, starts);
WRITES(2, uint, cache);
#define FAULT_BINDING 3
#include "fault.glsl"

void main() {
  if (thread_index() >= count) return;
  const uint block = thread_index() / inner / steps;
  const uvec2 given = starts[block / blocks_per_item];
  if (!wraps && (given.y != 0u || given.x > capacity - steps)) {
    raise_fault(given, 0u);
    return;
  }
  const uvec2 size = magnitude(kInt64, given);
  const uint rest = size.x - divide64(size, uvec2(capacity, 0u)).x * capacity;
  const uint start = is_negative(kInt64, given) && rest != 0u ? capacity - rest : rest;
  const uint position = (start + thread_index() / inner % steps) % capacity;
  cache[(block * capacity + position) * inner + thread_index() % inner] = updates[thread_index()];
}
