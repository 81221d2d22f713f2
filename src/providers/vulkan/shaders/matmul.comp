#version 450
#extension GL_GOOGLE_include_directive : require
// A batch of matrix products, in tiles.

#include "common.glsl"
#include "matrices.glsl"
#include "tiled_product.glsl"

void main() {
  const Tile tile = own_tile();
  if (tile.matrix >= matrices) return;
  const uint begin = enter(tile.matrix, tile.part);
  multiply(tile, begin);
}
