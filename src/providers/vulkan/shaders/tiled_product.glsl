// One workgroup's tile of a product of `rows x depth` and `depth x columns`. Slabs of both operands pass through
// shared memory as blocks of 4 x 4, in whichever direction their vectors were loaded, and the next slab is fetched
// while this one is multiplied. Each thread sums kRowBlocks x kColumnBlocks blocks in registers. A sum takes its
// terms in the order of the depth, so it does not depend on the size of the tile.
//
// The includer defines kLeftRunsAlongDepth, kRightRunsAlongDepth, `depth_end`, `left_quad`, `right_quad`,
// `right_decoded` and `store`, as matrices.glsl does.

layout(constant_id = 1) const uint kRowBlocks = 2;
layout(constant_id = 2) const uint kColumnBlocks = 2;
layout(constant_id = 3) const uint kSlabDepth = 16;

const uint kTileRows = 4 * kRowBlocks * kTileRowThreads;
const uint kTileColumns = 4 * kColumnBlocks * kTileColumnThreads;
const uint kLeftLoads = kTileRows * kSlabDepth / 4 / kGroupSize;
const uint kRightLoads = kTileColumns * kSlabDepth / 4 / kGroupSize;

// The padding spreads writes along the depth over the banks.
const uint kLeftPitch = kTileRows / 4 + 1;
const uint kRightPitch = kTileColumns / 4 + 1;
shared vec4 left_slab[kSlabDepth * kLeftPitch];
shared vec4 right_slab[kSlabDepth * kRightPitch];

struct Tile {
  uint matrix;
  uint part;
  uint row;
  uint column;
};

Tile own_tile() {
  const uint across = (columns + kTileColumns - 1) / kTileColumns;
  const uint down = (rows + kTileRows - 1) / kTileRows;
  const uint index = group_index();
  const uint job = index / (across * down);
  return Tile(job / parts, job % parts, index % down * kTileRows, index / down % across * kTileColumns);
}

// A thread's load `i` of a slab that is `extent` rows or columns wide: its depth, its row or column, and its place
// in shared memory. Neighbouring threads follow the memory.
uvec3 load_place(bool along_depth, uint extent, uint i) {
  const uint slot = gl_LocalInvocationID.x + i * kGroupSize;
  const uint k = along_depth ? slot % (kSlabDepth / 4) * 4 : slot / (extent / 4);
  const uint line = along_depth ? slot / (kSlabDepth / 4) : slot % (extent / 4) * 4;
  return uvec3(k, line, (k + line % 4) * (extent / 4 + 1) + line / 4);
}
uvec3 left_place(uint i) { return load_place(kLeftRunsAlongDepth, kTileRows, i); }
uvec3 right_place(uint i) { return load_place(kRightRunsAlongDepth, kTileColumns, i); }

// A column of each matrix is four neighbours in a row of the result.
mat4 sums[kRowBlocks * kColumnBlocks];

void multiply_slabs(uint x, uint y) {
  for (uint k = 0; k < kSlabDepth; k += 4) {
    mat4 right[kColumnBlocks];
    [[unroll]] for (uint j = 0; j < kColumnBlocks; ++j) {
      [[unroll]] for (uint n = 0; n < 4; ++n) {
        right[j][n] = right_slab[(k + n) * kRightPitch + x + j * kTileColumnThreads];
      }
      if (kRightRunsAlongDepth) right[j] = transpose(right[j]);
    }
    [[unroll]] for (uint i = 0; i < kRowBlocks; ++i) {
      mat4 left;
      [[unroll]] for (uint n = 0; n < 4; ++n) left[n] = left_slab[(k + n) * kLeftPitch + y + i * kTileRowThreads];
      if (!kLeftRunsAlongDepth) left = transpose(left);
      [[unroll]] for (uint j = 0; j < kColumnBlocks; ++j) {
        [[unroll]] for (uint n = 0; n < 4; ++n) {
          sums[i * kColumnBlocks + j][n] = plus_product(sums[i * kColumnBlocks + j][n], right[j], left[n]);
        }
      }
    }
  }
}

void multiply(Tile tile, uint begin) {
  const uint x = gl_LocalInvocationID.x % kTileColumnThreads;
  const uint y = gl_LocalInvocationID.x / kTileColumnThreads;
  [[unroll]] for (uint i = 0; i < kRowBlocks * kColumnBlocks; ++i) sums[i] = mat4(0.0);

  // Each round fetches the slab at `k` and multiplies the one before it.
  for (uint k = begin;; k += kSlabDepth) {
    uvec4 left_next[kLeftLoads];
    uvec4 right_next[kRightLoads];
    [[unroll]] for (uint i = 0; i < kLeftLoads; ++i) {
      const uvec3 place = left_place(i);
      left_next[i] = left_quad(tile.row + place.y, k + place.x);
    }
    [[unroll]] for (uint i = 0; i < kRightLoads; ++i) {
      const uvec3 place = right_place(i);
      right_next[i] = right_quad(k + place.x, tile.column + place.y);
    }
    if (k > begin && tile.row + 4 * y < rows) multiply_slabs(x, y);
    if (k >= depth_end) break;
    barrier();
    [[unroll]] for (uint i = 0; i < kLeftLoads; ++i) left_slab[left_place(i).z] = uintBitsToFloat(left_next[i]);
    [[unroll]] for (uint i = 0; i < kRightLoads; ++i) {
      const uvec3 place = right_place(i);
      right_slab[place.z] = right_decoded(right_next[i], k + place.x);
    }
    barrier();
  }

  // Rotating the blocks keeps their indices constant, and so the sums in registers, with a quarter of the code.
  [[dont_unroll]] for (uint n = 0; n < 4; ++n) {
    [[unroll]] for (uint i = 0; i < kRowBlocks * kColumnBlocks; ++i) {
      const uint row = tile.row + (y + i / kColumnBlocks * kTileRowThreads) * 4 + n;
      const uint column = tile.column + (x + i % kColumnBlocks * kTileColumnThreads) * 4;
      if (row < rows && column < columns) store(row, column, sums[i][0]);
      sums[i] = mat4(sums[i][1], sums[i][2], sums[i][3], sums[i][0]);
    }
  }
}
