#pragma once

// Products of floats with weights of 4 bits, or of 2 or 8, where each block of a column has its own scale and
// zero point. A row's result depends neither on the thread count nor, if rows are rounded, on the other rows.

#include <span>

#include "base/workspace.h"
#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// How scales and zero points are kept. Those of a model that was trained in halves lose nothing in 16 bits,
/// which spares decoding a tenth of its bytes.
enum class ScaleType { kFloat, kBfloat16, kFloat16 };

/// The narrowest type that holds all these exactly. Any holds zero points that are codes.
ScaleType narrowest_scale_type(std::span<const float> scales, std::span<const float> zero_points = {});

struct BlockFormat {
  int64_t depth;
  int64_t columns;
  /// A power of two, at least 16.
  int64_t block_size;
  /// 2, 4 or 8.
  int bits;
  /// Without them, zero is the middle of the codes' range.
  bool has_zero_points = false;
  ScaleType scale_type = ScaleType::kFloat;

  int64_t blocks() const { return ceil_div(depth, block_size); }
  int64_t block_bytes() const { return block_size * bits / 8; }
};

/// Column after column, as com.microsoft's MatMulNBits takes them; codes fill each byte from its low bits.
struct BlockWeights {
  const uint8_t* codes;
  const float* scales;
  const float* zero_points;
};

/// `BlockLayout` describes the bytes.
struct PackedBlocks {
  BlockFormat format = {};
  const std::byte* data = nullptr;
};

/// Bytes that `pack_blocks` writes.
int64_t packed_size(const BlockFormat& format);
PackedBlocks pack_blocks(const BlockFormat& format, const BlockWeights& weights, std::byte* to,
                         Workspace& workspace);

/// Writes the `depth` weights of one column.
void dequantize_column(const PackedBlocks& b, int64_t column, float* to, Workspace& workspace);

/// `c = a * b` for contiguous `a` and `c`. With `may_round_rows`, each block of a row may be rounded to int8.
void int4_gemm(int64_t rows, const float* a, const PackedBlocks& b, float* c, const Epilogue& epilogue,
               bool may_round_rows, Workspace& workspace);

struct Projection {
  PackedBlocks weights;
  FloatOutput output;
  /// If present, the result is multiplied by the product with these weights, after its own epilogue.
  PackedBlocks gate = {};
  Epilogue gate_epilogue = {};
};

/// Several products of the same rows, which are rounded once, as one job. The weights agree in depth, block
/// size and bits.
void project_rounded(int64_t rows, const float* a, std::span<const Projection> projections,
                     Workspace& workspace);

}  // namespace sardonyx::kernels
