#version 450
#extension GL_GOOGLE_include_directive : require
// Convolution as a product for each group: filters are rows, and the pixels of all images are columns. The
// right-hand matrix of windows is never written out, but gathered slab by slab.

#include "common.glsl"
#include "activations.glsl"
#include "quads.glsl"
#include "window.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  WINDOW_PARAMETERS;
  layout(offset = 96) PRODUCT_PARAMETERS;
};

#include "epilogue.glsl"
layout(constant_id = 4) const bool kTransposed = false;
layout(constant_id = 5) const bool kWeightsAligned = false;
// Whether each output reads just the pixel at its own place, and planes are whole vectors.
layout(constant_id = 6) const bool kPointwise = false;
layout(constant_id = 7) const bool kVolumes = false;
layout(constant_id = 8) const int kKernelX = 1;
layout(constant_id = 9) const int kKernelY = 1;
layout(constant_id = 10) const int kKernelZ = 1;
const uint kTaps = kKernelX * kKernelY * kKernelZ;
const bool kLeftRunsAlongDepth = true;
const bool kRightRunsAlongDepth = false;

READS(0, uint, image);
READS(0, uvec4, image_quads);
READS_QUADS(1, weights, kFloats, kWeightsAligned)
WRITES(4, float, result);
WRITES(4, vec4, result_quads);

uint group;
uint result_start;
uint depth_end;
// A thread gathers for four columns only: where their group's first channel starts, and where their windows do.
uvec4 image_starts;
ivec3 origins[4];

uvec4 left_quad(uint row, uint k) {
  const uint start = group * rows * depth;
  const int count = row < rows ? int(depth_end - k) : 0;
  if (!kTransposed) return fetch_weights(start + row * depth + k, 1, count);
  uvec4 quad = uvec4(0u);
  [[unroll]] for (int i = 0; i < 4; ++i, ++k) {
    if (i < count) quad[i] = weights_words[start + (k / kTaps * rows + row) * kTaps + k % kTaps];
  }
  return quad;
}

uint pixel_at(uint plane, ivec3 at) {
  if (!kVolumes) at.z = 0;
  if (kTransposed) {
    const ivec3 source = ivec3(uvec3(at) / uvec3(strides));
    if (any(lessThan(at, ivec3(0))) || source * strides != at) return 0u;
    at = source;
  }
  return is_inside(at, input_sizes) ? image[plane + flattened(at, input_sizes)] : 0u;
}

uvec4 right_quad(uint k, uint column) {
  uvec4 quad = uvec4(0u);
  if (k >= depth_end) return quad;
  const uvec4 planes = image_starts + k / kTaps * volume(input_sizes);
  if (kPointwise) return image_quads[(planes.x + flattened(origins[0], input_sizes)) / 4];
  const ivec3 reach = coordinates(k % kTaps, ivec3(kKernelX, kKernelY, kKernelZ)) * dilations;
  [[unroll]] for (uint i = 0; i < 4; ++i) quad[i] = pixel_at(planes[i], origins[i] + (kTransposed ? -reach : reach));
  return quad;
}

vec4 right_decoded(uvec4 raw, uint k) { return uintBitsToFloat(raw); }

void store(uint row, uint column, vec4 sums) {
  const uint pixels = volume(output_sizes);
  const uint channel = group * rows + row;
  const bool is_aligned = pixels % 4 == 0;
  uint pixel = column % pixels;
  uint plane = result_start + (column / pixels * matrices * rows + channel) * pixels;
  const uint first = plane + pixel;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (column + i >= columns) continue;
    sums[i] = finished(sums[i], channel, plane + pixel);
    if (!is_aligned) result[plane + pixel] = sums[i];
    if (++pixel < pixels) continue;
    pixel = 0;
    plane += matrices * rows * pixels;
  }
  if (is_aligned) result_quads[first / 4] = sums;
}

#include "tiled_product.glsl"

void main() {
  const Tile tile = own_tile();
  if (tile.matrix >= matrices) return;
  group = tile.matrix;
  result_start = tile.part * matrices * rows * columns;
  depth_end = min((tile.part + 1) * part_depth, depth);
  // Columns beyond the last repeat those at the end, and are not stored.
  const uint first = min(tile.column + right_place(0).y, (columns - 1) / 4 * 4);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint column = min(first + i, columns - 1);
    const ivec3 pixel = coordinates(column % volume(output_sizes), output_sizes);
    origins[i] = kTransposed ? pixel + pads : pixel * strides - pads;
    image_starts[i] = (column / volume(output_sizes) * matrices + group) * (depth / kTaps) * volume(input_sizes);
  }
  multiply(tile, tile.part * part_depth);
}
