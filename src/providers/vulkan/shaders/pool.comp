#version 450
#extension GL_GOOGLE_include_directive : require
// A thread for each output of a window over one plane: pools, and depthwise convolution.

#include "common.glsl"
#include "activations.glsl"
#include "window.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  WINDOW_PARAMETERS;
  ivec3 kernel;  // From here on, vectors share their fourth word with a number.
  uint count;
  ivec3 extra;   // For kConvolve the filters, and those for each channel; for kAdd, the padding at the end.
  bool counts_padding;
};

#include "epilogue.glsl"
layout(constant_id = 1) const int kFold = kMax;  // Or kAdd for the mean, kNorm or kConvolve.

READS(0, float, image);
READS(1, float, weights);
WRITES(4, float, result);

void main() {
  const uint i = thread_index();
  if (i >= count) return;
  const uint plane = i / volume(output_sizes);
  const uint channel = kFold == kConvolve ? plane % uint(extra.x) : 0;
  const uint start = (kFold == kConvolve ? plane / uint(extra.y) : plane) * volume(input_sizes);
  const ivec3 origin = coordinates(i % volume(output_sizes), output_sizes) * strides - pads;

  float total = 0.0;
  uint largest = kMinusInfinity;
  uint counted = 0;
  uint weight = channel * volume(kernel);
  for (int z = 0; z < kernel.z; ++z) {
    for (int y = 0; y < kernel.y; ++y) {
      for (int x = 0; x < kernel.x; ++x, ++weight) {
        const ivec3 at = origin + ivec3(x, y, z) * dilations;
        const bool inside = is_inside(at, input_sizes);
        if (counts_padding ? all(lessThan(at, input_sizes + extra)) : inside) ++counted;
        if (!inside) continue;
        const float value = image[start + flattened(at, input_sizes)];
        if (kFold == kMax) {
          if (rank_of(value) > rank_of(largest) && !is_nan(value)) largest = floatBitsToUint(value);
        } else {
          total += value * (kFold == kConvolve ? weights[weight] : kFold == kNorm ? value : 1.0);
        }
      }
    }
  }
  if (kFold == kMax) total = uintBitsToFloat(largest);
  if (kFold == kAdd) total = counted == 0 ? NAN : total / float(counted);
  result[i] = kFold == kNorm ? sqrt(total) : finished(total, channel, i);
}
