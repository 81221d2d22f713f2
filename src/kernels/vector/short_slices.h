#pragma once

// A slice of a few elements wastes most of a vector, and a sum across lanes. Transposed, many of them become
// the columns of one block, which the kernels for columns take at full width.

#include "kernels/vector/slices.h"

namespace sardonyx::kernels {

/// Whether a kernel whose rows pay from `longest` elements on does better on columns. It ignores `outer`, so
/// that a slice's result does not depend on how many there are.
inline bool are_short(const Slices& slices, int64_t longest) {
  return slices.length > 1 &&
         (slices.inner == 1 ? slices.length <= longest : slices.inner < 8 && slices.length <= 16);
}

/// Shows `body` all slices of `x` as blocks of `1 x length x columns`, with the number of the first slice in
/// each. Unless `y` is null, what it leaves in the block is transposed back to there; `y` may be `x`.
void for_transposed_blocks(const Slices& slices, double element_cost, const float* x, float* y,
                           Workspace& workspace,
                           FunctionRef<void(float* block, const Slices& shape, int64_t first)> body);

}  // namespace sardonyx::kernels
