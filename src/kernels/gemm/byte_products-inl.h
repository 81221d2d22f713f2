// Products of unsigned with signed bytes, four to a lane, which Highway 1.0.3 lacks.

#if defined(SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#undef SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#else
#define SARDONYX_KERNELS_BYTE_PRODUCTS_INL_H_
#endif

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr int64_t kBytePanelColumns = 2 * kLanes;

/// Four bytes, in every lane.
HWY_INLINE Words broadcast_quad(const void* bytes) {
  float quad = 0;
  std::memcpy(&quad, bytes, sizeof(quad));
  return hn::BitCast(kWords, splat(quad));
}

/// `count` times four bytes from any address; the other lanes are zero.
HWY_INLINE Words load_quads(const uint8_t* bytes, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_SCALAR
  return broadcast_quad(bytes);
#else
  if (count >= kLanes) [[likely]]
    return hn::BitCast(kWords, hn::LoadU(hn::Repartition<uint8_t, FloatTag>{}, bytes));
#ifdef SARDONYX_X86
  return hn::BitCast(kWords, load_first(reinterpret_cast<const float*>(bytes), count));
#else
  int32_t lanes[kLanes] = {};
  std::memcpy(lanes, bytes, count * sizeof(int32_t));
  return hn::LoadU(kWords, lanes);
#endif
#endif
}

// `half_sums` multiplies bytes and adds the first two and the last two products of each lane. Those two sums
// have 16 bits: the caller sees to it that they do not overflow, before or after `add_half_sums`.
// `whole_sums` then adds them, in 32 bits.

#if HWY_TARGET == HWY_SCALAR

using HalfSums = int32_t;

HWY_INLINE HalfSums half_sums(Words unsigned_bytes, Words signed_bytes) {
  int32_t sum = 0;
  HWY_UNROLL(4)
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<uint8_t>(unsigned_bytes.raw >> shift) * static_cast<int8_t>(signed_bytes.raw >> shift);
  }
  return sum;
}
HWY_INLINE HalfSums add_half_sums(HalfSums a, HalfSums b) { return a + b; }
HWY_INLINE Words whole_sums(HalfSums halves) { return hn::Set(kWords, halves); }

#else

using HalfTag = hn::Repartition<int16_t, FloatTag>;
using HalfSums = hn::Vec<HalfTag>;
inline constexpr HalfTag kHalves;

HWY_INLINE HalfSums half_sums(Words unsigned_bytes, Words signed_bytes) {
#ifdef SARDONYX_X86
  return HalfSums{SARDONYX_X86(maddubs_epi16)(unsigned_bytes.raw, signed_bytes.raw)};
#else
  const HalfSums a = hn::BitCast(kHalves, unsigned_bytes);
  const HalfSums b = hn::BitCast(kHalves, signed_bytes);
  const HalfSums low_byte = hn::Set(kHalves, 0xFF);
  return hn::Add(hn::Mul(hn::And(a, low_byte), hn::ShiftRight<8>(hn::ShiftLeft<8>(b))),
                 hn::Mul(hn::And(hn::ShiftRight<8>(a), low_byte), hn::ShiftRight<8>(b)));
#endif
}

HWY_INLINE HalfSums add_half_sums(HalfSums a, HalfSums b) { return hn::Add(a, b); }

HWY_INLINE Words whole_sums(HalfSums halves) {
#ifdef SARDONYX_X86
  return Words{SARDONYX_X86(madd_epi16)(halves.raw, SARDONYX_X86(set1_epi16)(1))};
#else
  const Words both = hn::BitCast(kWords, halves);
  return hn::Add(hn::ShiftRight<16>(hn::ShiftLeft<16>(both)), hn::ShiftRight<16>(both));
#endif
}

#endif

/// Of each lane's four unsigned bytes.
HWY_INLINE Words sum_bytes(Words quads) { return whole_sums(half_sums(quads, hn::Set(kWords, 0x01010101))); }

/// The product of lanes that hold a byte and a signed 16-bit number.
HWY_INLINE Words multiply_short(Words byte, Words factor) {
#ifdef SARDONYX_X86
  return Words{SARDONYX_X86(madd_epi16)(byte.raw, factor.raw)};
#else
  return hn::Mul(byte, factor);
#endif
}

/// For a sum that a loop carries. GCC 12 would copy it to another register and back on every turn.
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
  return add_half_sums(sum, term);
#endif
}

/// Adds each lane's four products to `sums`. `kInstruction` needs the features `kDotSet`. It then takes any
/// bytes on x86, and unsigned ones below 128 on Arm.
template <bool kInstruction>
HWY_INLINE Words add_dot(Words sums, Words unsigned_bytes, Words signed_bytes) {
  if constexpr (kInstruction) {
    // As assembly, these need no target of their own.
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#elif HWY_ARCH_ARM_A64
#ifndef __ARM_FEATURE_DOTPROD
#define SARDONYX_ALLOW_DOT ".arch armv8.2-a+dotprod\n"
#else
#define SARDONYX_ALLOW_DOT
#endif
    asm(SARDONYX_ALLOW_DOT "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(unsigned_bytes.raw), "w"(signed_bytes.raw));
#endif
    return sums;
  }
  return accumulate(sums, whole_sums(half_sums(unsigned_bytes, signed_bytes)));
}

/// Keeps the compiler from reordering a tile's sums, which makes it run out of registers.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_TARGET == HWY_AVX2
  asm volatile("" : "+x"(vector.raw));
#elif HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(vector.raw));
#elif HWY_ARCH_ARM_A64
  asm volatile("" : "+w"(vector.raw));
#endif
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
