#pragma once

// Highway's operations for WebAssembly, with better ones in place of a few. A name that is declared in `hn`
// hides Highway's, so kernels need not know.
//
// A browser's compiler keeps instructions much as they come: it neither reorders them to save registers, nor
// moves them out of loops. Clang, which takes registers to be endless, leaves both jobs to it.

#include <hwy/highway.h>
#include <wasm_simd128.h>

#include <type_traits>

#include "kernels/simd/wasm_doubles.h"

namespace sardonyx::kernels::HWY_NAMESPACE::hn {

using namespace hwy::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

/// Keeps a result where the source computes it. Clang would move it to its use, and so finish one sum of a
/// tile after the other, with all their operands waiting in registers.
HWY_API v128_t in_order(v128_t result) {
  asm volatile("" : "+r"(result));
  return result;
}

/// Weak, so that the compiler does not know it.
[[gnu::weak]] extern const int32_t kHiddenZero = 0;  // NOLINT(misc-definitions-in-headers)

// NOLINTBEGIN(readability-identifier-naming): these are Highway's names.

/// Clang repeats a constant at each use, where it takes three instructions of x86. What it has to compute, it
/// computes ahead of the loops.
template <class Tag>
HWY_API Vec<Tag> Set(Tag tag, TFromD<Tag> value) {
  const Vec<Tag> vector = hwy::HWY_NAMESPACE::Set(tag, value);
  if (!__builtin_constant_p(value) || value == 0) return vector;
  return Vec<Tag>{wasm_v128_or(vector.raw, wasm_i32x4_splat(kHiddenZero))};
}

// The relaxed multiply-adds are fused if the processor can, and always in the same way on one machine. No
// kernel may count on it, so `HWY_NATIVE_FMA` stays 0.

template <class T, size_t kCount>
HWY_API Vec128<T, kCount> MulAdd(Vec128<T, kCount> a, Vec128<T, kCount> b, Vec128<T, kCount> sum) {
#ifdef __wasm_relaxed_simd__
  static_assert(std::is_floating_point_v<T>);
  return Vec128<T, kCount>{in_order(sizeof(T) == sizeof(float)
                                        ? wasm_f32x4_relaxed_madd(a.raw, b.raw, sum.raw)
                                        : wasm_f64x2_relaxed_madd(a.raw, b.raw, sum.raw))};
#else
  return Vec128<T, kCount>{in_order((a * b + sum).raw)};
#endif
}

#ifdef __wasm_relaxed_simd__
template <size_t kCount>
HWY_API Vec128<float, kCount> NegMulAdd(Vec128<float, kCount> a, Vec128<float, kCount> b,
                                        Vec128<float, kCount> sum) {
  return Vec128<float, kCount>{in_order(wasm_f32x4_relaxed_nmadd(a.raw, b.raw, sum.raw))};
}

/// One instruction of x86 for three. It is exact, since the bits of a mask's lane are all alike.
template <class T, size_t kCount>
HWY_API Vec128<T, kCount> IfThenElse(Mask128<T, kCount> mask, Vec128<T, kCount> yes, Vec128<T, kCount> no) {
  return Vec128<T, kCount>{wasm_i8x16_relaxed_laneselect(yes.raw, no.raw, mask.raw)};
}
#endif

// Highway 1.0.3 looks bytes up one at a time, through memory.

template <class T, size_t kCount, class Index, size_t kIndices>
HWY_API Vec128<Index, kIndices> TableLookupBytes(Vec128<T, kCount> bytes, Vec128<Index, kIndices> indices) {
  return Vec128<Index, kIndices>{wasm_i8x16_swizzle(bytes.raw, indices.raw)};
}

template <class Bytes, class Indices>
HWY_API Indices TableLookupBytesOr0(Bytes bytes, Indices indices) {
  return hn::TableLookupBytes(bytes, indices);
}

template <class T>
HWY_API Indices128<T, 4> SetTableIndices(Simd<T, 4, 0> /*tag*/, const int32_t* lanes) {
  const v128_t first_bytes = wasm_i32x4_mul(wasm_v128_load(lanes), wasm_i32x4_splat(0x04040404));
  return {wasm_i32x4_add(first_bytes, wasm_i32x4_splat(0x03020100))};
}

template <class T, size_t kCount>
HWY_API Vec128<T, kCount> TableLookupLanes(Vec128<T, kCount> vector, Indices128<T, kCount> indices) {
  return Vec128<T, kCount>{wasm_i8x16_swizzle(vector.raw, indices.raw)};
}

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
