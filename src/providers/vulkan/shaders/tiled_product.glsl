// One workgroup's tile of a product of `rows x depth` and `depth x columns`. Slabs of both operands pass through
// shared memory, and the next slab is fetched while this one is multiplied. Each thread sums a block of
// kRowsPerThread x 4 in registers.
//
// The includer defines kRowsPerThread, kRightRunsAlongDepth, `left_element`, `right_element` and `store`.

const uint kTileRows = kTileRowThreads * kRowsPerThread;
const uint kColumnThreads = kGroupSize / kTileRowThreads;
const uint kColumnsPerThread = kTileColumns / kColumnThreads;
const uint kRightLoads = kTileDepth * kTileColumns / kGroupSize;

// The padding spreads writes along the depth over the banks.
const uint kLeftPitch = kTileRows + 2;
const uint kRightPitch = kTileColumns + 2;
shared float left_slab[kTileDepth * kLeftPitch];
shared float right_slab[kTileDepth * kRightPitch];

struct Tile {
  uint matrix;
  uint row;
  uint column;
};

Tile own_tile() {
  const uint across = (columns + kTileColumns - 1) / kTileColumns;
  const uint down = (rows + kTileRows - 1) / kTileRows;
  const uint index = group_index();
  return Tile(index / (across * down), index % down * kTileRows, index / down % across * kTileColumns);
}

// The depth and the column, within a slab, of a thread's load `i`. Neighbouring threads follow the memory.
uvec2 right_place(uint i) {
  const uint slot = gl_LocalInvocationID.x + i * kGroupSize;
  return kRightRunsAlongDepth ? uvec2(slot % kTileDepth, slot / kTileDepth)
                              : uvec2(slot / kTileColumns, slot % kTileColumns);
}

void multiply(Tile tile) {
  const uint x = gl_LocalInvocationID.x % kColumnThreads;
  const uint y = gl_LocalInvocationID.x / kColumnThreads;
  vec4 sums[kRowsPerThread];
  [[unroll]] for (uint i = 0; i < kRowsPerThread; ++i) sums[i] = vec4(0.0);

  // Each round fetches the slab at `start` and multiplies the one before it.
  for (uint start = 0; start < depth + kTileDepth; start += kTileDepth) {
    float left_next[kRowsPerThread];
    float right_next[kRightLoads];
    [[unroll]] for (uint i = 0; i < kRowsPerThread; ++i) {
      const uint row = tile.row + y + i * kTileRowThreads;
      left_next[i] = row < rows && start + x < depth ? left_element(row, start + x) : 0.0;
    }
    [[unroll]] for (uint i = 0; i < kRightLoads; ++i) {
      const uvec2 at = uvec2(start, tile.column) + right_place(i);
      right_next[i] = at.x < depth && at.y < columns ? right_element(at.x, at.y) : 0.0;
    }
    const uint steps = start == 0 ? 0 : min(depth + kTileDepth - start, kTileDepth);
    for (uint k = 0; k < steps; ++k) {
      vec4 right;
      [[unroll]] for (uint j = 0; j < kColumnsPerThread; ++j) {
        right[j] = right_slab[k * kRightPitch + x + j * kColumnThreads];
      }
      [[unroll]] for (uint i = 0; i < kRowsPerThread; ++i) {
        sums[i] += left_slab[k * kLeftPitch + y * kRowsPerThread + i] * right;
      }
    }
    barrier();
    [[unroll]] for (uint i = 0; i < kRowsPerThread; ++i) {
      left_slab[x * kLeftPitch + y + i * kTileRowThreads] = left_next[i];
    }
    [[unroll]] for (uint i = 0; i < kRightLoads; ++i) {
      right_slab[right_place(i).x * kRightPitch + right_place(i).y] = right_next[i];
    }
    barrier();
  }

  // Rotating the block keeps its indices constant, and so the sums in registers, with a quarter of the code.
  [[dont_unroll]] for (uint j = 0; j < kColumnsPerThread; ++j) {
    const uint column = tile.column + x + j * kColumnThreads;
    [[unroll]] for (uint i = 0; i < kRowsPerThread; ++i) {
      const uint row = tile.row + y * kRowsPerThread + i;
      if (row < rows && column < columns) store(row, column, sums[i].x);
      sums[i] = sums[i].yzwx;
    }
  }
}
