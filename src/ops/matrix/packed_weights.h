#pragma once

#include "graph/kernel.h"
#include "kernels/gemm/gemm.h"

namespace sardonyx {

/// Packs `b`, which lies in the constant float input `i`, as the right-hand side of products.
inline kernels::PackedMatrix pack_weights(Preparation& preparation, int i, kernels::Matrix<float> b,
                                          int64_t depth, int64_t columns) {
  const int64_t offset = b.data - preparation.unaligned_constant(i)->data<float>();
  const float* packed = preparation.packed<float>(
      {{i}, "panels", {offset, b.row_stride, b.column_stride, depth, columns}},
      kernels::packed_size(depth, columns),
      [&](float* to, Workspace& workspace) { kernels::pack_matrix(b, depth, columns, to, workspace); });
  return {packed, depth, columns, depth * kernels::panel_width()};
}

}  // namespace sardonyx
