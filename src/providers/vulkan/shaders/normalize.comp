#version 450
#extension GL_GOOGLE_include_directive : require
// Layer, RMS, group and instance normalisation of each slice. A few long slices are cut into `parts`, a workgroup
// each: one dispatch measures those, and the next joins what it has found and normalises them.

#include "common.glsl"
#include "elements.glsl"

layout(push_constant) uniform Parameters {
  uint slices;  // Counts each part.
  uint extent;
  uint inner;
  uint lanes;
  uint parts;
  bool centered;
  float epsilon;
  bool has_scale;
  bool has_bias;
  bool gives_statistics;
  // Element i of a slice takes parameter `slice % groups * per_group + i / run`.
  uint groups;
  uint per_group;
  uint run;
  bool only_measures;
};

#define SUBGROUPS_CONSTANT 0
#include "slices.glsl"

READS(0, float, source);
READS(1, float, scale);
READS(2, float, bias);
READS(3, vec4, measured);
WRITES(4, float, result);
WRITES(4, vec4, measures);
WRITES(5, float, means);
WRITES(6, float, inverse_deviations);

vec2 sums_of_lanes(vec2 value) { return sum_across(vec4(value, 0.0, 0.0), lanes, lane_step).xy; }

// A measure holds a rough mean, the sum of the deviations from that, the sum of their squares, and their count.
// The deviations are small where the mean is large, so their sum repairs its rounding.
vec4 measure_elements(uint start, uint begin, uint end) {
  const float count = float(max(end - begin, 1u));
  float rough_mean = 0.0;
  if (centered) {
    for (uint i = begin + lane; i < end; i += lanes) rough_mean += source[start + i * inner];
    rough_mean = sum_of_lanes(rough_mean) / count;
  }
  vec2 sums = vec2(0.0);
  for (uint i = begin + lane; i < end; i += lanes) {
    const float deviation = source[start + i * inner] - rough_mean;
    sums += vec2(centered ? deviation : 0.0, deviation * deviation);
  }
  return vec4(rough_mean, sums_of_lanes(sums), count);
}

// A lane takes a part.
vec4 join_measures(uint first) {
  const vec4 part = lane < parts && slice < slices ? measured[first + lane] : vec4(0.0);
  const float rough_mean = sum_of_lanes(part.x * (part.w / float(extent)));
  const float shift = part.w > 0.0 ? part.x - rough_mean : 0.0;
  const float drift = part.y + part.w * shift;
  return vec4(rough_mean, sums_of_lanes(vec2(drift, part.z + shift * (part.y + drift))), extent);
}

void main() {
  find_slice();
  const uint whole = slice / parts;
  const uint start = parts == 1 ? slice_start() : whole * extent;
  const uint piece = (extent + parts - 1) / parts;
  const uint begin = slice % parts * piece;
  const uint end = max(min(begin + piece, slice_length()), begin);

  const vec4 measure = parts == 1 || only_measures ? measure_elements(start, begin, end) : join_measures(whole * parts);
  if (only_measures) {
    if (lane == 0 && slice < slices) measures[slice] = measure;
    return;
  }
  const float drift = measure.y / float(extent);
  const float variance = measure.z / float(extent) - drift * drift;
  const float factor = inversesqrt((variance < 0.0 ? 0.0 : variance) + epsilon);

  const uint first_parameter = whole % groups * per_group;
  for (uint i = begin + lane; i < end; i += lanes) {
    const uint parameter = first_parameter + (run == 1 ? i : i / run);
    precise const float deviation = source[start + i * inner] - measure.x - drift;
    float value = deviation * factor;
    if (has_scale) value *= scale[parameter];
    if (has_bias) value += bias[parameter];
    result[start + i * inner] = value;
  }
  if (gives_statistics && begin + lane == 0 && slice < slices) {
    means[whole] = measure.x + drift;
    inverse_deviations[whole] = factor;
  }
}
