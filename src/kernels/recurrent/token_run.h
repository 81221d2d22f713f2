#pragma once

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// The new tokens of one sequence, among those of all, and its state before and after them.
struct TokenRun {
  int64_t first;
  int64_t count;
  /// Null stands for zeros.
  const float* past;
  /// It may be `past`.
  float* present;
};

struct WritableMatrix {
  float* data;
  int64_t row_stride;
  int64_t column_stride = 1;
};

}  // namespace sardonyx::kernels
