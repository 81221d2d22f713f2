#version 450
#extension GL_GOOGLE_include_directive : require
// Products of a few rows, whose cost is that of reading the right operand. It goes straight to registers, once:
// kLanes threads share the depth of four columns, and neighbouring threads follow the memory.

#include "common.glsl"
#include "matrices.glsl"

layout(constant_id = 1) const uint kRows = 1;
layout(constant_id = 2) const uint kLanes = 32;
#define SUBGROUPS_CONSTANT 3
#include "lanes.glsl"

const uint kQuads = kGroupSize / kLanes;

vec4 sums[kRows];

// Threads beyond an edge read what lies at it, since loads behind branches would wait for each other.
vec4 row_quad(uint row, uint k, bool is_whole) {
  return uintBitsToFloat(fetch_left(start.x + min(row, rows - 1) * depth + k, 1, is_whole ? 4 : int(depth_end - k)));
}

uvec4 weights_quad(uint k, uint column) {
  if (!kLeftAligned || !kRightAligned) return right_quad(k, column);
  return fetch_right(
      start.y + (kRightRunsAlongDepth ? min(column, columns - 1) * depth + k : k * columns + min(column, columns - 4)),
      1, 4);
}

void add_floats(uint row, uint column, uint k) {
  mat4 block;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    block[i] = decoded(kEncoding, kRightRunsAlongDepth ? weights_quad(k, column + i) : weights_quad(k + i, column));
  }
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    const vec4 x = row_quad(row + i, k, kLeftAligned);
    sums[i] += kRightRunsAlongDepth ? x * block : block * x;
  }
}

// A word of codes lies in one block, so its sum is scaled once.
void add_codes(uint row, uint column, uint word) {
  const uint k = word * kCodesPerWord;
  uvec4 raw[4];
  vec4 factors;
  [[unroll]] for (uint j = 0; j < 4; ++j) {
    raw[j] = fetch_codes(k, min(column + j, columns - 1));
    factors[j] = uintBitsToFloat(raw[j].y);
  }
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    vec4 unscaled = vec4(0.0);
    [[unroll]] for (uint offset = 0; offset < kCodesPerWord; offset += 4) {
      const vec4 x = row_quad(row + i, k + offset, kLeftAligned && offset == 0);
      [[unroll]] for (uint j = 0; j < 4; ++j) unscaled[j] += dot(x, centred_codes(raw[j], offset));
    }
    sums[i] += unscaled * factors;
  }
}

void main() {
  const uint down = (rows + kRows - 1) / kRows;
  const uint across = (columns + 4 * kQuads - 1) / (4 * kQuads);
  const uint job = group_index() / (down * across);
  if (job >= matrices * parts) return;
  const uint begin = enter(job / parts, job % parts);
  const uint lane = kRightRunsAlongDepth ? own_thread() % kLanes : own_thread() / kQuads;
  const uint quad = kRightRunsAlongDepth ? own_thread() / kLanes : own_thread() % kQuads;
  const uint row = group_index() % down * kRows;
  const uint column = (group_index() / down % across * kQuads + quad) * 4;

  [[unroll]] for (uint i = 0; i < kRows; ++i) sums[i] = vec4(0.0);
  const uint step = kEncoding == kCodes ? kCodesPerWord : 4;
  for (uint i = begin / step + lane; i * step < depth_end; i += kLanes) {
    if (kEncoding == kCodes) {
      add_codes(row, column, i);
    } else {
      add_floats(row, column, i * 4);
    }
  }
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    sums[i] = sum_across(sums[i], kLanes, kRightRunsAlongDepth ? 1 : kQuads);
  }
  if (lane != 0 || column >= columns) return;
  [[unroll]] for (uint i = 0; i < kRows; ++i) {
    if (row + i < rows) store(row + i, column, sums[i]);
  }
}
