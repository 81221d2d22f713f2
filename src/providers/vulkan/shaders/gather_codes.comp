#version 450
#extension GL_GOOGLE_include_directive : require
// Gathers slices of a table of packed codes, and dequantises them. An index out of range gives zeros.

#include "common.glsl"
#include "elements.glsl"

layout(push_constant) uniform Parameters {
  uint count;
  uint index_count;
  // The table around the axis of the indices, and around that of the blocks.
  uint extent;
  uint inner;
  uint quantized_extent;
  uint quantized_inner;
  uint block_size;
  // The length of a row of the scales, and of one of the zero points.
  uint scale_row;
  uint zero_point_row;
  bool has_zero_points;
  int usual_zero_point;
  bool is_signed_code;
  int bits;
  int stored_bits;  // A tensor of 4 bits has a byte for each.
  int index_type;
};

READS(0, uint, table);
READS(1, uint, indices);
READS(2, float, scales);
READS(3, uint, zero_points);
WRITES(4, float, result);

int code_in(uint word, uint i) {
  const int shift = int(i * stored_bits % 32);
  return is_signed_code ? bitfieldExtract(int(word), shift, bits) : int(bitfieldExtract(word, shift, bits));
}

void main() {
  const uint i = thread_index();
  if (i >= count) return;
  uvec2 index = LOAD(indices, index_type, i / inner % index_count);
  if (is_negative(index_type, index)) index = add64(index, uvec2(extent, 0u));
  if (!below64(index, uvec2(extent, 0u))) {
    result[i] = 0.0;
    return;
  }
  const uint at = (i / inner / index_count * extent + index.x) * inner + i % inner;
  const uint line = at / quantized_inner;
  const uint blocks = (quantized_extent + block_size - 1) / block_size;
  const uint block = (line / quantized_extent * blocks + line % quantized_extent / block_size) * quantized_inner +
                     at % quantized_inner;
  const uint zero_at = block / scale_row * zero_point_row + block % scale_row;
  const uint per_word = 32 / stored_bits;
  const int zero_point = has_zero_points ? code_in(zero_points[zero_at / per_word], zero_at) : usual_zero_point;
  result[i] = float(code_in(table[at / per_word], at) - zero_point) * scales[block];
}
