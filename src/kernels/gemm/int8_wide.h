#pragma once

// Multiplies the panels of 8-bit weights that are widened to 16 bits as they are read: see int8_gemm.h.

#include "kernels/gemm/int8_gemm.h"

namespace sardonyx::kernels {

/// A block's rows in 16 bits. Each has the first and third bytes of every step, then the second and fourth,
/// and then its sum. The result lies in the workspace's scratch memory.
const int32_t* widen_rows(const BlockRows& rows, Workspace& workspace);

/// Sets the sums of the strip's wide panels, given the rows that `widen_rows` has made.
void multiply_wide(const Int8Strip& strip, const int32_t* widened);

}  // namespace sardonyx::kernels
