// The instructions of byte_products-inl.h in WebAssembly, which has one target in a build.
//
// With relaxed SIMD, an unsigned byte of 128 or more needs a feature of kernels/simd/wasm_features.h.

#pragma once

#include "kernels/vector/quantize-inl.h"

namespace sardonyx::kernels::HWY_NAMESPACE {

using HalfSums = hn::Vec<hn::Repartition<int16_t, FloatTag>>;

/// The low and the high byte of each 16 bits, unsigned.
HWY_INLINE Words even_bytes(Words quads) { return hn::And(quads, word(0x00FF00FF)); }
HWY_INLINE Words odd_bytes(Words quads) { return Words{wasm_u16x8_shr(quads.raw, 8)}; }

HWY_INLINE HalfSums half_sums(Words unsigned_bytes, Words signed_bytes) {
#ifdef __wasm_relaxed_simd__
  return HalfSums{wasm_i16x8_relaxed_dot_i8x16_i7x16(signed_bytes.raw, unsigned_bytes.raw)};
#else
  const v128_t even = wasm_i16x8_shr(wasm_i16x8_shl(signed_bytes.raw, 8), 8);
  const v128_t odd = wasm_i16x8_shr(signed_bytes.raw, 8);
  return HalfSums{wasm_i16x8_add(wasm_i16x8_mul(even_bytes(unsigned_bytes).raw, even),
                                 wasm_i16x8_mul(odd_bytes(unsigned_bytes).raw, odd))};
#endif
}

HWY_INLINE HalfSums add_half_sums(HalfSums a, HalfSums b) { return hn::Add(a, b); }

/// For the pairwise addition, V8 would make these ones anew each time.
HWY_INLINE Words whole_sums(HalfSums halves) {
  return Words{wasm_i32x4_dot_i16x8(halves.raw, word(0x00010001).raw)};
}

HWY_INLINE Words multiply_short(Words byte, Words factor) {
  return Words{wasm_i32x4_dot_i16x8(byte.raw, factor.raw)};
}

HWY_INLINE Words accumulate(Words sum, Words term) { return Words{hn::in_order(hn::Add(sum, term).raw)}; }

HWY_INLINE HalfSums accumulate_half_sums(HalfSums sum, HalfSums term) {
  return HalfSums{hn::in_order(hn::Add(sum, term).raw)};
}

/// Of each lane's four unsigned bytes.
HWY_INLINE Words sum_bytes(Words quads) {
  return whole_sums(HalfSums{wasm_u16x8_extadd_pairwise_u8x16(quads.raw)});
}

#ifdef __wasm_relaxed_simd__
/// Adds each lane's four products to `sums`.
HWY_INLINE Words add_dot(Words sums, Words unsigned_bytes, Words signed_bytes) {
  return Words{
      hn::in_order(wasm_i32x4_relaxed_dot_i8x16_i7x16_add(signed_bytes.raw, unsigned_bytes.raw, sums.raw))};
}
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
