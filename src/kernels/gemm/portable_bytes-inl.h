// The instructions of byte_products-inl.h, spelled out for any other processor.
//
// Only byte_products-inl.h includes it, and not for every set, which the usual guard cannot follow.

#include "kernels/vector/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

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

inline constexpr hn::Repartition<int16_t, FloatTag> kHalfSums;
using HalfSums = hn::Vec<decltype(kHalfSums)>;

HWY_INLINE HalfSums half_sums(Words unsigned_bytes, Words signed_bytes) {
  const HalfSums a = hn::BitCast(kHalfSums, unsigned_bytes);
  const HalfSums b = hn::BitCast(kHalfSums, signed_bytes);
  const HalfSums low_byte = hn::Set(kHalfSums, 0xFF);
  return hn::Add(hn::Mul(hn::And(a, low_byte), hn::ShiftRight<8>(hn::ShiftLeft<8>(b))),
                 hn::Mul(hn::And(hn::ShiftRight<8>(a), low_byte), hn::ShiftRight<8>(b)));
}

HWY_INLINE HalfSums add_half_sums(HalfSums a, HalfSums b) { return hn::Add(a, b); }

HWY_INLINE Words whole_sums(HalfSums halves) {
  const Words both = hn::BitCast(kWords, halves);
  return hn::Add(hn::ShiftRight<16>(hn::ShiftLeft<16>(both)), hn::ShiftRight<16>(both));
}

#endif

HWY_INLINE Words multiply_short(Words byte, Words factor) { return hn::Mul(byte, factor); }
HWY_INLINE Words accumulate(Words sum, Words term) { return hn::Add(sum, term); }
HWY_INLINE HalfSums accumulate_half_sums(HalfSums sum, HalfSums term) { return add_half_sums(sum, term); }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
