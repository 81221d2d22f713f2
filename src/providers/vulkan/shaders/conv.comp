#version 450
#extension GL_GOOGLE_include_directive : require
// Convolution as a product for each group: filters are rows, and the pixels of all images are columns. The
// right-hand matrix of windows is never written out, but gathered slab by slab.

#include "common.glsl"
#include "activations.glsl"
#include "window.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  WINDOW_PARAMETERS;
  layout(offset = 96) uint groups;
  uint rows;
  uint columns;
  uint depth;
};

#include "epilogue.glsl"
layout(constant_id = 1) const uint kRowsPerThread = 8;
layout(constant_id = 2) const bool kTransposed = false;
layout(constant_id = 3) const int kKernelX = 1;
layout(constant_id = 4) const int kKernelY = 1;
layout(constant_id = 5) const int kKernelZ = 1;
const uint kTaps = kKernelX * kKernelY * kKernelZ;
const bool kRightRunsAlongDepth = false;

READS(0, float, image);
READS(1, float, weights);
WRITES(4, float, result);

uint group;
// A thread gathers for one column only: where its group's first channel starts, and where its window does.
uint image_start;
ivec3 origin;

float left_element(uint row, uint k) {
  const uint within = kTransposed ? (k / kTaps * rows + row) * kTaps + k % kTaps : row * depth + k;
  return weights[group * rows * depth + within];
}

float right_element(uint k, uint column) {
  const ivec3 reach = coordinates(k % kTaps, ivec3(kKernelX, kKernelY, kKernelZ)) * dilations;
  ivec3 at = kTransposed ? origin - reach : origin + reach;
  if (kTransposed) {
    const ivec3 source = ivec3(uvec3(at) / uvec3(strides));
    if (any(lessThan(at, ivec3(0))) || source * strides != at) return 0.0;
    at = source;
  }
  if (!is_inside(at, input_sizes)) return 0.0;
  return image[image_start + k / kTaps * volume(input_sizes) + flattened(at, input_sizes)];
}

void store(uint row, uint column, float sum) {
  const uint pixels = volume(output_sizes);
  const uint channel = group * rows + row;
  const uint position = (column / pixels * groups * rows + channel) * pixels + column % pixels;
  result[position] = finished(sum, channel, position);
}

#include "tiled_product.glsl"

void main() {
  const Tile tile = own_tile();
  if (tile.matrix >= groups) return;
  group = tile.matrix;
  const uint column = tile.column + right_place(0).y;
  const ivec3 pixel = coordinates(column % volume(output_sizes), output_sizes);
  origin = kTransposed ? pixel + pads : pixel * strides - pads;
  image_start = (column / volume(output_sizes) * groups + group) * (depth / kTaps) * volume(input_sizes);
  multiply(tile);
}
