#version 450
#extension GL_GOOGLE_include_directive : require
// Finishes a product whose depth was split among workgroups, by adding their sums in order.

#include "common.glsl"
#include "activations.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  uint count;
  uint parts;
  // Element i takes the bias of channel `i / run % channels`.
  uint run;
  uint channels;
};

#include "epilogue.glsl"

READS(0, float, sums);
WRITES(4, float, result);

void main() {
  const uint i = thread_index();
  if (i >= count) return;
  float sum = 0.0;
  for (uint part = 0; part < parts; ++part) sum += sums[part * count + i];
  result[i] = finished(sum, i / run % channels, i);
}
