#version 450
#extension GL_GOOGLE_include_directive : require
// Resizes or pads the middle axis of `outer x length x inner` words, by a table.

#include "common.glsl"

layout(push_constant) uniform Parameters {
  uint count;
  uint input_length;
  uint output_length;
  uint inner;
  uint taps;          // 0 to copy words, or else the most floats that an output blends.
  uint filler_words;
};

READS(0, uint, source);
READS(1, int, firsts);  // The first input of each output; negative for the filler. Then how many each blends.
READS(2, float, weights);
READS(3, uint, filler);
WRITES(4, uint, result);

void main() {
  const uint i = thread_index();
  if (i >= count) return;
  const uint row = i / inner;
  const uint position = row % output_length;
  const int first = firsts[position];
  const uint at = (row / output_length * input_length + first) * inner + i % inner;
  if (first < 0) {
    result[i] = filler[i & (filler_words - 1)];
  } else if (taps == 0) {
    result[i] = source[at];
  } else {
    float sum = 0.0;
    const int blended = firsts[output_length + position];
    for (int tap = 0; tap < blended; ++tap) {
      sum += weights[position * taps + tap] * uintBitsToFloat(source[at + tap * inner]);
    }
    result[i] = floatBitsToUint(sum);
  }
}
