#version 450
#extension GL_GOOGLE_include_directive : require
// A batch of matrix products.

#include "common.glsl"
#include "activations.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  uint matrices;
  uint rows;
  uint columns;
  uint depth;
  uint left_row_stride;
  uint left_depth_stride;
};

#include "epilogue.glsl"
layout(constant_id = 1) const uint kRowsPerThread = 8;
layout(constant_id = 2) const bool kRightRunsAlongDepth = false;

READS(0, float, left);
READS(1, float, right);
READS(4, uvec2, starts);  // Of the operands of each product.
WRITES(5, float, result);

uvec2 start;
uint result_start;

float left_element(uint row, uint k) { return left[start.x + row * left_row_stride + k * left_depth_stride]; }
float right_element(uint k, uint column) {
  return right[start.y + (kRightRunsAlongDepth ? column * depth + k : k * columns + column)];
}
void store(uint row, uint column, float sum) {
  const uint position = result_start + row * columns + column;
  result[position] = finished(sum, column, position);
}

#include "tiled_product.glsl"

void main() {
  const Tile tile = own_tile();
  if (tile.matrix >= matrices) return;
  start = starts[tile.matrix];
  result_start = tile.matrix * rows * columns;
  multiply(tile);
}
