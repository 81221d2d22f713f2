#pragma once

// Highway's operations for WebAssembly, with better ones in place of a few. A name that is declared in `hn`
// hides Highway's, so kernels need not know.

#include <hwy/highway.h>
#include <wasm_simd128.h>

#include "kernels/simd/wasm_doubles.h"

namespace sardonyx::kernels::HWY_NAMESPACE::hn {

using namespace hwy::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming): these are Highway's names.

#ifdef __wasm_relaxed_simd__
// These are fused if the processor can, and always in the same way on one machine. No kernel may count on it,
// so `HWY_NATIVE_FMA` stays 0.

template <size_t kCount>
HWY_API Vec128<float, kCount> MulAdd(Vec128<float, kCount> a, Vec128<float, kCount> b,
                                     Vec128<float, kCount> sum) {
  return Vec128<float, kCount>{wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)};
}

template <size_t kCount>
HWY_API Vec128<double, kCount> MulAdd(Vec128<double, kCount> a, Vec128<double, kCount> b,
                                      Vec128<double, kCount> sum) {
  return Vec128<double, kCount>{wasm_f64x2_relaxed_madd(a.raw, b.raw, sum.raw)};
}

template <size_t kCount>
HWY_API Vec128<float, kCount> NegMulAdd(Vec128<float, kCount> a, Vec128<float, kCount> b,
                                        Vec128<float, kCount> sum) {
  return Vec128<float, kCount>{wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw)};
}
#endif

/// The first `count` lanes; the others are zero.
HWY_API Vec128<float> LoadFirst(const float* from, int64_t count) {
  if (count >= 4) return Vec128<float>{wasm_v128_load(from)};
  if (count <= 0) return Zero(Full128<float>());
  if (count == 1) return Vec128<float>{wasm_v128_load32_zero(from)};
  const v128_t pair = wasm_v128_load64_zero(from);
  return Vec128<float>{count == 2 ? pair : wasm_v128_load32_lane(from + 2, pair, 2)};
}

HWY_API void StoreFirst(Vec128<float> vector, float* to, int64_t count) {
  if (count >= 4) return wasm_v128_store(to, vector.raw);
  if (count == 1) wasm_v128_store32_lane(to, vector.raw, 0);
  if (count >= 2) wasm_v128_store64_lane(to, vector.raw, 0);
  if (count == 3) wasm_v128_store32_lane(to + 2, vector.raw, 2);
}

// NOLINTEND(readability-identifier-naming)

}  // namespace sardonyx::kernels::HWY_NAMESPACE::hn
