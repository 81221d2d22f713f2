#pragma once

#include "kernels/simd/isa.h"

namespace sardonyx::kernels {

/// Lets this process run instructions that its processor lacks, at some microseconds each, and returns the
/// features that it gains. So far that is AVX-VNNI on Linux, which qemu does not have, and
/// WebAssembly's dot product, which the browser spells out.
CpuFeatures emulate_missing_features();

}  // namespace sardonyx::kernels
