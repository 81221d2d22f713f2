#version 450
#extension GL_GOOGLE_include_directive : require
// Running sums or products along each slice. A lane takes one stretch, and starts from the totals before it.

#include "common.glsl"
#include "elements.glsl"

layout(push_constant) uniform Parameters {
  uint slices;
  uint extent;
  uint inner;
  uint lanes;
  bool exclusive;
  bool reversed;
};

#define SUBGROUPS_CONSTANT 0
#include "slices.glsl"

layout(constant_id = 1) const int kFold = kAdd;
layout(constant_id = 2) const int kType = kFloat;

READS(0, uint, source);
WRITES(1, uint, result);

uint position(uint i) { return slice_start() + (reversed ? extent - 1 - i : i) * inner; }

void main() {
  find_slice();
  const uint stretch = (extent + lanes - 1) / lanes;
  const uint begin = lane * stretch;
  const uint end = min(begin + stretch, slice_length());

  uvec2 total = neutral(kFold, kType);
  for (uint i = begin; i < end; ++i) total = join(kFold, kType, total, LOAD(source, kType, position(i)));
  handed_over[own_thread()].xy = total;
  barrier();

  total = neutral(kFold, kType);
  for (uint back = lane; back > 0; --back) {
    total = join(kFold, kType, total, handed_over[own_thread() - back * lane_step].xy);
  }
  for (uint i = begin; i < end; ++i) {
    const uint at = position(i);
    const uvec2 before = total;
    total = join(kFold, kType, total, LOAD(source, kType, at));
    const uvec2 value = exclusive ? before : total;
    STORE(result, kType, at, value)
  }
}
