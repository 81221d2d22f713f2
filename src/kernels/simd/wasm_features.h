#pragma once

// WebAssembly's relaxed dot products take a second operand of 7 bits. A larger byte counts as signed or as
// unsigned, always alike on one machine, so one trial tells which. What becomes of two products that overflow
// 16 bits can change while a program runs, as it does between V8's two compilers for Arm. No tile lets that
// happen.

#include "kernels/simd/isa.h"

namespace sardonyx::kernels {

/// The product with sums of 16 bits takes those bytes as unsigned, as on x86.
inline constexpr CpuFeatures kWasmUnsignedPairs = 1 << 16;
/// The product with sums of 32 bits takes them as unsigned; or as signed, as on Arm.
inline constexpr CpuFeatures kWasmUnsignedDot = 1 << 17;
inline constexpr CpuFeatures kWasmSignedDot = 1 << 18;
/// It is likely to be one instruction. Only speed depends on this.
inline constexpr CpuFeatures kWasmQuickDot = 1 << 19;
inline constexpr CpuFeatures kWasmVnni = kWasmUnsignedPairs | kWasmUnsignedDot | kWasmQuickDot;

}  // namespace sardonyx::kernels
