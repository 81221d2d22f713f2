#version 450
#extension GL_GOOGLE_include_directive : require
// Nothing but multiply-adds, or nothing but reads: what the device can do at best.

#include "common.glsl"

layout(constant_id = 0) const int kTrial = kTrialOfSums;

// Unknown to the compiler, so that it can drop no work.
layout(push_constant) uniform Parameters {
  float factor;
  float unreached;
};

layout(binding = 0, std430) buffer Memory { vec4 memory[]; };

void main() {
  const uint first = group_index() * kGroupSize * kTrialVectors + gl_LocalInvocationID.x;
  vec4 total = vec4(0.0);
  if (kTrial == kTrialOfSums) {
    const vec4 start = float(gl_LocalInvocationID.x) + vec4(0.0, 0.25, 0.5, 0.75);
    vec4 sums[4] = {start, 2.0 * start, 3.0 * start, 5.0 * start};
    for (int round = 0; round < kTrialMultiplyAdds / 256; ++round) {
      [[unroll]] for (int i = 0; i < 64; ++i) sums[i % 4] = fma(sums[i % 4], vec4(factor), start);
    }
    total = sums[0] + sums[1] + sums[2] + sums[3];
  } else {
    [[unroll]] for (int i = 0; i < kTrialVectors; ++i) {
      // Memory that was never written, or is all alike, may be read from no memory at all.
      if (kTrial == kTrialFill) memory[first + i * kGroupSize] = fract(vec4(0.13, 0.37, 0.59, 0.71) * float(first + i));
      if (kTrial == kTrialOfReads) total += memory[first + i * kGroupSize];
    }
  }
  if (total == vec4(unreached)) memory[0] = total;
}
