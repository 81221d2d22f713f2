#pragma once

// A vector with a matrix that is not packed, because it is used once or changes all the time.

#include "base/integers.h"

namespace sardonyx::kernels {

/// `count` rows of `size` floats, which start `stride` apart and may overlap.
struct StridedRows {
  const float* data;
  int64_t stride;
  int64_t count;
  int64_t size;
};

/// `out[i] = rows[i] . vector`
void dot_rows(const StridedRows& rows, const float* vector, float* out);

/// `out += weights[i] * rows[i]`, for every row in turn.
void add_weighted_rows(const StridedRows& rows, const float* weights, float* out);

/// `row = keep * row + weight * vector`
void blend_row(float keep, float weight, const float* vector, float* row, int64_t size);

}  // namespace sardonyx::kernels
