#pragma once

// Products of floats with weights of 4 bits, or of 2 or 8, where each block of a column has its own scale and
// zero point.

#include "base/workspace.h"
#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

struct BlockFormat {
  int64_t depth;
  int64_t columns;
  /// A power of two, at least 16.
  int64_t block_size;
  /// 2, 4 or 8.
  int bits;

  int64_t blocks() const { return ceil_div(depth, block_size); }
  int64_t block_bytes() const { return block_size * bits / 8; }
};

/// Column after column, as com.microsoft's MatMulNBits takes them; codes fill each byte from its low bits.
struct BlockWeights {
  const uint8_t* codes;
  const float* scales;
  /// Null stands for the middle of the codes' range.
  const float* zero_points;
};

/// Panel after panel, and in each block after block: its columns' scales, their zero points, and their codes
/// a word at a time. Codes of 2 bits take 4.
struct PackedBlocks {
  BlockFormat format;
  bool has_zero_points;
  const float* data;
};

/// Floats that `pack_blocks` writes.
int64_t packed_size(const BlockFormat& format, bool has_zero_points);
PackedBlocks pack_blocks(const BlockFormat& format, const BlockWeights& weights, float* to,
                         Workspace& workspace);

/// `c = a * b` for contiguous `a` and `c`. With `may_round_rows`, each block of a row may be rounded to int8.
void int4_gemm(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
               bool may_round_rows, Workspace& workspace);

}  // namespace sardonyx::kernels
