#pragma once

// The product behind `gemm`, for callers whose left-hand rows are not evenly spaced: convolutions.

#include <span>

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// Each row is gathered from equally long segments, which lie at the same offsets from every row's start.
struct GatheredRows {
  int64_t count;
  /// Writes the starts of `count` rows from `first` on.
  FunctionRef<void(int64_t first, int64_t count, const float** starts)> locate;
  std::span<const int64_t> segment_offsets;
};

/// The segments' lengths add up to `b.depth`.
void gemm(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue,
          Workspace& workspace);

}  // namespace sardonyx::kernels
