#pragma once

// Float products with a quarter fewer multiplications, by Winograd's identity for the inner product:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row alone and to a column alone, which leaves a tile one multiply-add and
// two additions for the pair. That pays where adders run beside the multipliers, and there for half of the
// depth.
//
// The identity is as accurate as the plain sum only if its four factors are of one size. So each row of the
// input, and each row and column of the weights, is scaled by a power of two, which is exact. An error is
// then small beside the norms of its row and its column. For dense weights that is the plain sum's bound too;
// others are multiplied plainly: those with a zero, with few digits, or whose elements those scales do not
// bring to one size. So is a row that is not finite, or is of an extreme size.

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// Whether weights of this shape gain by it, on this processor and with the active instruction set.
bool pairing_pays(int64_t depth, int64_t columns);

/// Views what `pack_paired` wrote.
struct PairedMatrix : PackedMatrix {
  PairedMatrix() = default;
  PairedMatrix(const float* packed, int64_t matrix_depth, int64_t matrix_columns);

  /// A weight is its element of the panels times these two.
  const float* column_scales = nullptr;
  const float* depth_scales = nullptr;
  /// For each part of the depth and each column, what the identity takes away.
  const float* pair_sums = nullptr;
  /// 0 if the panels hold the weights as they were, and the above are not set.
  const float* is_paired = nullptr;
};

/// Floats that `pack_paired` writes.
int64_t paired_size(int64_t depth, int64_t columns);

PairedMatrix pack_paired(Matrix<float> b, int64_t depth, int64_t columns, float* to, Workspace& workspace);

void gemm(int64_t rows, const float* a, int64_t a_stride, const PairedMatrix& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace);

}  // namespace sardonyx::kernels
