#version 450
#extension GL_GOOGLE_include_directive : require
// Softmax of each slice, or its logarithm.

#include "common.glsl"
#include "elements.glsl"
#include "casts.glsl"
#include "activations.glsl"
#include "functions.glsl"

layout(push_constant) uniform Parameters {
  uint slices;
  uint extent;
  uint inner;
  uint lanes;
  bool takes_logarithm;
};

#include "slices.glsl"

READS(0, float, source);
WRITES(1, float, result);

void main() {
  find_slice();
  const uint start = slice_start();
  const uint end = slice_length();

  uvec2 largest = neutral(kMax, kFloat);
  for (uint i = lane; i < end; i += lanes) {
    largest = join(kMax, kFloat, largest, element(source[start + i * inner]));
  }
  const float peak = real(across_lanes(kMax, kFloat, largest));

  // The peaks' terms of 1 are counted apart, since they would swallow small ones that the logarithm needs.
  float peaks = 0.0;
  float rest = 0.0;
  for (uint i = lane; i < end; i += lanes) {
    const float shifted = source[start + i * inner] - peak;
    peaks += shifted == 0.0 ? 1.0 : 0.0;
    rest += shifted == 0.0 ? 0.0 : exp(shifted);
  }
  precise float excess = (sum_of_lanes(peaks) - 1.0) + sum_of_lanes(rest);
  if (!is_finite(peak)) excess = NAN;

  const float sum = 1.0 + excess;
  const float log_sum = log_one_plus(excess);
  for (uint i = lane; i < end; i += lanes) {
    const float shifted = source[start + i * inner] - peak;
    result[start + i * inner] = takes_logarithm ? shifted - log_sum : exp(shifted) / sum;
  }
}
