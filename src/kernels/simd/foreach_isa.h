// Compiles the including file once for each instruction set: see docs/contributors/adding-a-kernel.md.
//
// Ordinary headers come first so that their inline functions are compiled for the baseline: the linker keeps
// one copy of each for all callers. Dispatch is our own, which leaves Highway a header-only dependency.

#ifndef SARDONYX_KERNELS_FOREACH_ISA_H_
#define SARDONYX_KERNELS_FOREACH_ISA_H_

#define HWY_IS_DEBUG_BUILD 0  // Its assertions would call into libhwy.
#include <hwy/detect_targets.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/integers.h"
#include "kernels/simd/isa.h"

#undef HWY_TARGETS
#define HWY_TARGETS (HWY_STATIC_TARGET | SARDONYX_TARGET_AVX2 | SARDONYX_TARGET_AVX512)
#define SARDONYX_DISPATCH(...) \
  (SARDONYX_IF_AVX512(__VA_ARGS__) SARDONYX_IF_AVX2(__VA_ARGS__) & HWY_STATIC_DISPATCH(__VA_ARGS__))

#if defined(__x86_64__) && !defined(SARDONYX_WITHOUT_AVX2)
#define SARDONYX_TARGET_AVX2 HWY_AVX2
#define SARDONYX_IF_AVX2(...) may_use(kAvx2) ? &N_AVX2::__VA_ARGS__:
#else
#define SARDONYX_TARGET_AVX2 0
#define SARDONYX_IF_AVX2(...)
#endif

#if defined(__x86_64__) && !defined(SARDONYX_WITHOUT_AVX512)
#define SARDONYX_TARGET_AVX512 HWY_AVX3
#define SARDONYX_IF_AVX512(...) may_use(kAvx512) ? &N_AVX3::__VA_ARGS__:
#else
#define SARDONYX_TARGET_AVX512 0
#define SARDONYX_IF_AVX512(...)
#endif

#include <hwy/foreach_target.h>

#endif
