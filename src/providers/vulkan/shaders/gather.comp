#version 450
#extension GL_GOOGLE_include_directive : require
// Copies words, each from a place that a tuple of indices helps to choose.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"
#include "box.glsl"

layout(constant_id = 0) const int kIndexType = kInt64;
layout(constant_id = 1) const int kTupleLength = 1;
layout(constant_id = 2) const bool kReadsData = true;  // Else the result is the places.
layout(constant_id = 3) const int kPackedType = 0;     // Of the data, if it is packed.

READS(0, uint, data);
READS(1, uint, indices);
READS(2, uvec2, axes);  // The size and the stride that each index of a tuple applies to.
WRITES(3, uint, result);
#define FAULT_BINDING 4
#include "fault.glsl"

void main() {
  if (thread_index() >= count) return;
  ivec4 at = positions_of(thread_index());
  for (int i = 0; i < kTupleLength; ++i) {
    const uvec2 index = LOAD(indices, kIndexType, at.y + i);
    const uvec2 size = uvec2(axes[i].x, 0u);
    const uvec2 position = is_negative(kIndexType, index) ? add64(index, size) : index;
    if (!below64(position, size)) {
      raise_fault(index, size.x);
      result[at.w] = 0u;
      return;
    }
    at.x += int(position.x * axes[i].y);
  }
  if (kPackedType != 0) {
    result[at.w] = unpacked(kPackedType, data[at.x / packed_per_word(kPackedType)], at.x);
  } else {
    result[at.w] = kReadsData ? data[at.x] : uint(at.x);
  }
}
