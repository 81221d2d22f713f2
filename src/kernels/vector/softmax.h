#pragma once

#include "kernels/vector/slices.h"

namespace sardonyx::kernels {

/// Softmax of each slice, or its logarithm. `y` may be `x`.
void softmax(const Slices& slices, bool logarithm, const float* x, float* y, Workspace& workspace);
void softmax(const Slices& slices, bool logarithm, const double* x, double* y, Workspace& workspace);

/// `log(sum(exp(x)))` without overflow.
float log_sum_exp(const float* x, int64_t count);
/// The same for each slice, into `y` of `outer x inner`. A slice whose result is infinite may get NaN.
void log_sum_exp(const Slices& slices, const float* x, float* y, Workspace& workspace);

}  // namespace sardonyx::kernels
