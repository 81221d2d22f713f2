#pragma once

#include "kernels/vector/slices.h"

namespace sardonyx::kernels {

/// Softmax of each slice, or its logarithm. `y` may be `x`.
void softmax(const Slices& slices, bool logarithm, const float* x, float* y, Workspace& workspace);
void softmax(const Slices& slices, bool logarithm, const double* x, double* y, Workspace& workspace);

/// `log(sum(exp(x)))` without overflow.
float log_sum_exp(const float* x, int64_t count);

}  // namespace sardonyx::kernels
