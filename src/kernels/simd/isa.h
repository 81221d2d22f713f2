#pragma once

// What the processor offers. Kernels are compiled for a few instruction sets (foreach_isa.h), and a tile of
// the matrix products may ask for more than its set has (gemm/tile_table-inl.h).

#include <cstdint>
#include <string_view>
#include <vector>

namespace sardonyx::kernels {

/// A set of the bits below. The baseline, which on 64-bit Arm is NEON, needs none.
using CpuFeatures = std::uint32_t;

/// With FMA, F16C and BMI2.
inline constexpr CpuFeatures kAvx2 = 1 << 0;
/// F, VL, BW, DQ and CD.
inline constexpr CpuFeatures kAvx512 = 1 << 1;
inline constexpr CpuFeatures kAvx512Vnni = 1 << 2;
inline constexpr CpuFeatures kAvxVnni = 1 << 3;
inline constexpr CpuFeatures kNeonDot = 1 << 4;
/// Float additions do not take the multipliers' slots, as on AMD's cores from Zen 3 on.
inline constexpr CpuFeatures kSpareAdders = 1 << 5;
/// Arm's products of small matrices of bytes, and its dot product of mixed signs.
inline constexpr CpuFeatures kNeonI8mm = 1 << 6;

/// What this machine has, less the instruction sets that the build leaves out.
CpuFeatures machine_features();

/// The same, less what is not part of the set that `SARDONYX_ISA` names. Throws if that is not supported.
CpuFeatures allowed_features();

/// Packed weights depend on these, so only the tests and benchmarks of tiles ever change them.
inline CpuFeatures& active_features() {
  static CpuFeatures features = allowed_features();
  return features;
}

inline bool may_use(CpuFeatures features) { return (active_features() & features) == features; }

/// The names of the instruction sets that this build and machine run, lowest first. A set with an extension
/// that tiles use has a name of its own, such as `avx2_vnni`.
std::vector<std::string_view> supported_isas();

/// The name of the one that `active_features()` select.
std::string_view active_isa();

}  // namespace sardonyx::kernels
