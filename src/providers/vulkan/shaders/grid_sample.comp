#version 450
#extension GL_GOOGLE_include_directive : require
// GridSample over up to three axes, as ops/image/point_samples.h has it. A thread works out one point's weights,
// and reads them from several channels.

#include "common.glsl"

layout(constant_id = 0) const int kAxes = 2;
layout(constant_id = 1) const int kReach = 1;   // An `Interpolation`.
layout(constant_id = 2) const int kBeyond = 0;  // A `Beyond`.
const int kZeros = 0, kBorder = 1, kReflectAtEdges = 2;

layout(push_constant) uniform Parameters {
  ivec3 sizes;  // Innermost first, as the grid names them.
  uint count;
  uint points;
  uint channels;
  bool aligns_corners;
};

READS(0, float, image);
READS(1, float, grid);
WRITES(2, float, result);

// The pixel that stands for a position, or -1 if that holds zero.
int pixel_at(int i, int size) {
  if (i >= 0 && i < size) return i;
  if (kBeyond == kZeros || size == 0) return -1;
  if (kBeyond == kBorder || size == 1) return i < 0 ? 0 : size - 1;
  const int repeats_edge = kBeyond == kReflectAtEdges ? 1 : 0;
  const int period = 2 * (size - 1 + repeats_edge);
  const int phase = (i < 0 ? -i - repeats_edge : i) % period;
  return phase < size ? phase : period - repeats_edge - phase;
}

float weight_at(float offset) {
  const float a = -0.75;
  const float x = abs(offset);
  if (kReach < 2) return kReach == 0 ? 1.0 : max(1.0 - x, 0.0);
  if (x <= 1.0) return ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
  return x < 2.0 ? a * (((x - 5.0) * x + 8.0) * x - 4.0) : 0.0;
}

void main() {
  if (thread_index() >= count) return;
  const uint blocks = (channels - 1) / kSampledChannels + 1;
  const uint point = thread_index() % points;
  const uint channel = thread_index() / points % blocks * kSampledChannels;
  const uint item = thread_index() / points / blocks;

  const float kFar = 1e9;
  vec3 at = vec3(0.0);
  for (int axis = 0; axis < kAxes; ++axis) {
    const float given = grid[(item * points + point) * kAxes + axis];
    const float size = float(sizes[axis]);
    precise const float from_edge = (is_nan(given) ? -kFar : clamp(given, -kFar, kFar)) + 1.0;
    precise const float x = aligns_corners ? from_edge * 0.5 * (size - 1.0) : (from_edge * size - 1.0) * 0.5;
    at[axis] = clamp(x, -kFar, kFar);
  }
  const ivec3 first = kReach == 0 ? ivec3(roundEven(at)) : ivec3(floor(at)) - kReach + 1;

  const int plane = sizes.x * sizes.y * sizes.z;
  const uint own = min(channels - channel, kSampledChannels);
  float sums[kSampledChannels];
  [[unroll]] for (int c = 0; c < kSampledChannels; ++c) sums[c] = 0.0;
  for (int tap = 0; tap < 1 << kReach * kAxes; ++tap) {
    int pixel = 0;
    float weight = 1.0;
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const int i = first[axis] + (tap >> kReach * axis & (1 << kReach) - 1);
      const int along = pixel_at(i, sizes[axis]);
      pixel = pixel < 0 || along < 0 ? -1 : pixel * sizes[axis] + along;
      weight *= weight_at(float(i - int(floor(at[axis]))) - fract(at[axis]));
    }
    if (pixel < 0) continue;
    [[unroll]] for (int c = 0; c < kSampledChannels; ++c) {
      if (c < own) sums[c] += image[(item * channels + channel + c) * plane + pixel] * weight;
    }
  }
  [[unroll]] for (int c = 0; c < kSampledChannels; ++c) {
    if (c < own) result[(item * channels + channel + c) * points + point] = sums[c];
  }
}
