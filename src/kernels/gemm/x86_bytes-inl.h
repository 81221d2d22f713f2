// The instructions of byte_products-inl.h with AVX2 and AVX-512, and that of VNNI.
//
// Only byte_products-inl.h includes it, and not for every set, which the usual guard cannot follow.

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

using HalfSums = hn::Vec<hn::Repartition<int16_t, FloatTag>>;

HWY_INLINE HalfSums half_sums(Words unsigned_bytes, Words signed_bytes) {
  return HalfSums{SARDONYX_X86(maddubs_epi16)(unsigned_bytes.raw, signed_bytes.raw)};
}

HWY_INLINE HalfSums add_half_sums(HalfSums a, HalfSums b) { return hn::Add(a, b); }

HWY_INLINE Words whole_sums(HalfSums halves) {
  return Words{SARDONYX_X86(madd_epi16)(halves.raw, SARDONYX_X86(set1_epi16)(1))};
}

HWY_INLINE Words multiply_short(Words byte, Words factor) {
  return Words{SARDONYX_X86(madd_epi16)(byte.raw, factor.raw)};
}

// With 16 registers, GCC 12 would copy a carried sum to another one and back on every turn.

HWY_INLINE Words accumulate(Words sum, Words term) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(term.raw));
  return sum;
#else
  return hn::Add(sum, term);
#endif
}

HWY_INLINE HalfSums accumulate_half_sums(HalfSums sum, HalfSums term) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("vpaddw %1, %0, %0" : "+x"(sum.raw) : "x"(term.raw));
  return sum;
#else
  return hn::Add(sum, term);
#endif
}

/// Adds each lane's four products to `sums`, for any bytes. It needs VNNI; as assembly, it needs no target of
/// its own.
HWY_INLINE Words add_dot(Words sums, Words unsigned_bytes, Words signed_bytes) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("%{vex%} vpdpbusd %2, %1, %0"
               : "+x"(sums.raw)
               : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#else
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#endif
  return sums;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
