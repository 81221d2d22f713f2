#version 450
#extension GL_GOOGLE_include_directive : require
// Applies some updates, each a row of `width` elements, in their order. They come sorted by their targets, so one
// thread owns each element, and needs no atomics.

#include "common.glsl"
#include "elements.glsl"

layout(constant_id = 0) const int kFold = kCopy;
layout(constant_id = 1) const int kType = kFloat;

layout(push_constant) uniform Parameters {
  uint first;
  uint end;
  uint width;
};

READS(0, uint, targets);  // For each update, its first element in the result.
READS(1, uint, order);
READS(2, uint, updates);
layout(binding = 3, std430) buffer Result { uint result[]; };

void main() {
  uint i = first + thread_index() / width;
  if (i >= end) return;
  const uint column = thread_index() % width;
  const uint target = targets[order[i]];
  uvec2 value;
  if (kFold == kCopy) {
    if (i + 1 < end && targets[order[i + 1]] == target) return;
    value = LOAD(updates, kType, order[i] * width + column);
  } else {
    if (i > first && targets[order[i - 1]] == target) return;
    value = LOAD(result, kType, target + column);
    for (; i < end && targets[order[i]] == target; ++i) {
      value = join(kFold, kType, value, LOAD(updates, kType, order[i] * width + column));
      if (!is_real(kType) && !is_wide(kType)) value = widened(kType, narrowed(kType, value.x));
    }
  }
  STORE(result, kType, target + column, value)
}
