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

#define SUBGROUPS_CONSTANT 0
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
  const float finite_peak = is_finite(peak) ? peak : 0.0;
  vec2 terms = vec2(0.0);
  for (uint i = lane; is_finite(peak) && i < end; i += lanes) {
    const float x = source[start + i * inner];
    terms += rank_of(x) == rank_of(peak) ? vec2(1.0, 0.0) : vec2(0.0, exp_of_difference(x, peak));
  }
  terms = sum_across(vec4(terms, 0.0, 0.0), lanes, lane_step).xy;
  precise const float excess = (max(terms.x, 1.0) - 1.0) + terms.y;

  const float sum = 1.0 + excess;
  const float log_sum = log_one_plus(excess);
  for (uint i = lane; i < end; i += lanes) {
    const float x = source[start + i * inner];
    precise const float shifted = x - finite_peak;
    const float y = !takes_logarithm ? exp_of_difference(x, finite_peak) / sum : is_finite(x) ? shifted - log_sum : x;
    result[start + i * inner] = is_finite(peak) ? y : NAN;
  }
}
