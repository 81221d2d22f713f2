#version 450
#extension GL_GOOGLE_include_directive : require
// Exchanges the last two axes of `batch x rows x columns` words. A tile passes through shared memory, so that
// neighbouring threads both read and write neighbouring words.

#include "common.glsl"

layout(push_constant) uniform Parameters {
  uint batch;
  uint rows;
  uint columns;
};

READS(0, uint, source);
WRITES(1, uint, result);

shared uint tile[kTransposeTile][kTransposeTile + 1];

void main() {
  const uint across = (columns + kTransposeTile - 1) / kTransposeTile;
  const uint down = (rows + kTransposeTile - 1) / kTransposeTile;
  const uint matrix = group_index() / (across * down);
  if (matrix >= batch) return;
  const uint base = matrix * rows * columns;
  const uint row = group_index() / across % down * kTransposeTile;
  const uint column = group_index() % across * kTransposeTile;
  const uint x = gl_LocalInvocationID.x % kTransposeTile;
  const uint first_y = gl_LocalInvocationID.x / kTransposeTile;

  for (uint y = first_y; y < kTransposeTile; y += kGroupSize / kTransposeTile) {
    if (row + y < rows && column + x < columns) tile[y][x] = source[base + (row + y) * columns + column + x];
  }
  barrier();
  for (uint y = first_y; y < kTransposeTile; y += kGroupSize / kTransposeTile) {
    if (row + x < rows && column + y < columns) result[base + (column + y) * rows + row + x] = tile[x][y];
  }
}
