// The operands and the result of a batch of matrix products, for the two shaders that form them. Constants 1 to
// 3 are the includer's.

#include "activations.glsl"
#include "quads.glsl"

layout(push_constant) uniform Parameters {
  EPILOGUE_PARAMETERS;
  PRODUCT_PARAMETERS;
  // For codes: a column has `blocks` blocks of 2 ^ `block_shift`, and room for `zero_point_pitch` zero points.
  uint blocks;
  uint block_shift;
  uint zero_point_pitch;
};

#include "epilogue.glsl"
layout(constant_id = 4) const bool kLeftRunsAlongDepth = true;
layout(constant_id = 5) const bool kRightRunsAlongDepth = false;
layout(constant_id = 6) const bool kLeftAligned = false;
layout(constant_id = 7) const bool kRightAligned = false;
layout(constant_id = 8) const int kEncoding = kFloats;  // Of the right operand.
layout(constant_id = 9) const int kBits = 4;
layout(constant_id = 10) const int kZeroPoints = kAbsent;

READS_QUADS(0, left, kFloats, kLeftAligned)
READS_QUADS(1, right, kEncoding, kRightAligned)
READS(4, uvec2, starts);  // Of the operands of each product, if there are several.
READS(5, float, scales);
READS(6, uint, zero_points);
WRITES(7, float, result);
WRITES(7, vec4, result_quads);

const uint kCodesPerWord = 32 / kBits;

uvec2 start;
uint result_start;
uint depth_end;

// Takes up one part of the depth of one product, and returns where that begins.
uint enter(uint matrix, uint part) {
  start = matrices > 1 ? starts[matrix] : uvec2(0u);
  result_start = (part * matrices + matrix) * rows * columns;
  depth_end = min((part + 1) * part_depth, depth);
  return part * part_depth;
}

// These give the four elements from the given one on, in the direction that their operand runs.
uvec4 left_quad(uint row, uint k) {
  if (kLeftRunsAlongDepth) return fetch_left(start.x + row * depth + k, 1, row < rows ? int(depth_end - k) : 0);
  return fetch_left(start.x + k * rows + row, 1, k < depth_end ? int(rows - row) : 0);
}

// The word that holds a code, and the scale and the word with the zero point of its block.
uvec4 fetch_codes(uint k, uint column) {
  const uint block = k >> block_shift;
  const uint zero_point = column * zero_point_pitch + block;
  return uvec4(right_words[column * ((blocks << block_shift) / kCodesPerWord) + k / kCodesPerWord],
               floatBitsToUint(scales[column * blocks + block]),
               kZeroPoints == kAbsent ? 0u : zero_points[kZeroPoints == kCodes ? zero_point / kCodesPerWord : zero_point],
               zero_point % kCodesPerWord * kBits);
}

// Four codes from depth `k` on, less their zero point.
vec4 centred_codes(uvec4 raw, uint k) {
  const uvec4 shifts = (k % kCodesPerWord + uvec4(0, 1, 2, 3)) * kBits;
  const float zero_point = kZeroPoints == kAbsent  ? float(1 << kBits - 1)
                           : kZeroPoints == kCodes ? float(bitfieldExtract(raw.z, int(raw.w), kBits))
                                                   : uintBitsToFloat(raw.z);
  return vec4(uvec4(raw.x) >> shifts & (1u << kBits) - 1u) - zero_point;
}

uvec4 right_quad(uint k, uint column) {
  if (kEncoding == kCodes) return column < columns && k < depth_end ? fetch_codes(k, column) : uvec4(0u);
  if (kRightRunsAlongDepth) {
    return fetch_right(start.y + column * depth + k, 1, column < columns ? int(depth_end - k) : 0);
  }
  return fetch_right(start.y + k * columns + column, 1, k < depth_end ? int(columns - column) : 0);
}

vec4 right_decoded(uvec4 raw, uint k) {
  return kEncoding == kCodes ? centred_codes(raw, k) * uintBitsToFloat(raw.y) : decoded(kEncoding, raw);
}

void store(uint row, uint column, vec4 sums) {
  const uint position = result_start + row * columns + column;
  const bool is_aligned = columns % 4 == 0;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    if (column + i >= columns) continue;
    sums[i] = finished(sums[i], column + i, position + i);
    if (!is_aligned) result[position + i] = sums[i];
  }
  if (is_aligned) result_quads[position / 4] = sums;
}
