#pragma once

// The inner level of the matrix product: some rows times one piece of the packed matrix. gemm.cc cuts a
// product into these.

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// The rows of a register tile, on every instruction set.
inline constexpr int64_t kTileRows = 6;

struct Strip {
  const float* const* row_starts;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t segment_length;

  /// The first panel, from the first row of this part of the depth.
  const float* b;
  int64_t panel_stride;
  int64_t columns;
  /// What will be multiplied after the last panel, for prefetching.
  const float* next_b;

  float* c;
  int64_t c_stride;
  /// Added to the product if not null: a row, and a matrix laid out like `c`, which it may be.
  const float* bias;
  const float* addend;
  Activation activation;
};

void multiply_strip(const Strip& strip);

}  // namespace sardonyx::kernels
