#pragma once

// WebAssembly's relaxed dot products take a second operand of 7 bits. For larger bytes, each machine gives
// what its own instruction gives, and keeps to that. So trying them once tells which instruction it is.

#include "kernels/simd/isa.h"

namespace sardonyx::kernels {

/// The product with sums of 16 bits takes those bytes as unsigned, as on x86.
inline constexpr CpuFeatures kWasmUnsignedPairs = 1 << 16;
/// The product with sums of 32 bits is one instruction, which loses nothing on the way.
inline constexpr CpuFeatures kWasmDot = 1 << 17;
/// It takes those bytes as unsigned, as VNNI does; or as signed, as Arm's does.
inline constexpr CpuFeatures kWasmUnsignedDot = 1 << 18;
inline constexpr CpuFeatures kWasmSignedDot = 1 << 19;

}  // namespace sardonyx::kernels
