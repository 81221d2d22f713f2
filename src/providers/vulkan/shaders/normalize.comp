#version 450
#extension GL_GOOGLE_include_directive : require
// Layer, RMS, group and instance normalisation of each slice.

#include "common.glsl"
#include "elements.glsl"

layout(push_constant) uniform Parameters {
  uint slices;
  uint extent;
  uint inner;
  uint lanes;
  bool centered;
  float epsilon;
  bool has_scale;
  bool has_bias;
  bool gives_statistics;
  // Element i of a slice takes parameter `slice % groups * per_group + i / run`.
  uint groups;
  uint per_group;
  uint run;
};

#include "slices.glsl"

READS(0, float, source);
READS(1, float, scale);
READS(2, float, bias);
WRITES(3, float, result);
WRITES(4, float, means);
WRITES(5, float, inverse_deviations);

void main() {
  find_slice();
  const uint start = slice_start();
  const uint end = slice_length();

  float sum = 0.0;
  for (uint i = lane; centered && i < end; i += lanes) sum += source[start + i * inner];
  const float rough_mean = sum_of_lanes(sum) / float(extent);

  // The deviations are small where the mean is large, so their sum repairs its rounding.
  float drift = 0.0;
  float squares = 0.0;
  for (uint i = lane; i < end; i += lanes) {
    const float deviation = source[start + i * inner] - rough_mean;
    drift += deviation;
    squares += deviation * deviation;
  }
  drift = sum_of_lanes(centered ? drift : 0.0) / float(extent);
  const float variance = sum_of_lanes(squares) / float(extent) - drift * drift;
  const float factor = inversesqrt((variance < 0.0 ? 0.0 : variance) + epsilon);

  const uint first_parameter = slice % groups * per_group;
  for (uint i = lane; i < end; i += lanes) {
    const uint parameter = first_parameter + (run == 1 ? i : i / run);
    precise const float deviation = source[start + i * inner] - rough_mean - drift;
    float value = deviation * factor;
    if (has_scale) value *= scale[parameter];
    if (has_bias) value += bias[parameter];
    result[start + i * inner] = value;
  }
  if (gives_statistics && lane == 0 && slice < slices) {
    means[slice] = rough_mean + drift;
    inverse_deviations[slice] = factor;
  }
}
