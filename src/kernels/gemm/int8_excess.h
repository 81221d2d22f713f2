#pragma once

// Adds what the steps of packed 8-bit weights have no room for: see int8_gemm.h.

#include "kernels/gemm/int8_gemm.h"

namespace sardonyx::kernels {

/// A block's rows with a row in each lane: for each vector of rows, the four bytes of each step in turn. The
/// result lies in the workspace's scratch memory.
const int32_t* transpose_steps(const BlockRows& rows, Workspace& workspace);

/// Adds the excess of the strip's panels to its sums, given the rows that `transpose_steps` has made.
void add_excess(const Int8Strip& strip, const int32_t* transposed);

}  // namespace sardonyx::kernels
