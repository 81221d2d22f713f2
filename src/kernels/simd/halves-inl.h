// Vectors of float16 and bfloat16, read as floats.

#if defined(SARDONYX_KERNELS_SIMD_HALVES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_SIMD_HALVES_INL_H_
#undef SARDONYX_KERNELS_SIMD_HALVES_INL_H_
#else
#define SARDONYX_KERNELS_SIMD_HALVES_INL_H_
#endif

#include "kernels/simd/words-inl.h"

#undef SARDONYX_CONVERTS_FLOAT16
#define SARDONYX_CONVERTS_FLOAT16 \
  ((HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128))

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr hn::Rebind<uint16_t, FloatTag> kHalves;

HWY_INLINE Words load_halves(const uint16_t* from) { return hn::PromoteTo(kWords, hn::LoadU(kHalves, from)); }

#if SARDONYX_CONVERTS_FLOAT16
inline constexpr hn::Rebind<hwy::float16_t, FloatTag> kFloat16s;

HWY_INLINE Floats load_float16(const uint16_t* from) {
  return hn::PromoteTo(kF32, hn::BitCast(kFloat16s, hn::LoadU(kHalves, from)));
}
#else
// Highway's portable conversions neither round nor know infinity. In both directions, a denormal float16 is
// the low bits of a float just above 0.5.
inline constexpr int32_t kOneHalf = 0x3F000000;
inline constexpr int32_t kRebias = (127 - 15) << 23;

#if HWY_ARCH_WASM
HWY_INLINE Floats load_float16(const uint16_t* from) {
  const Words bits = load_halves(from);
  // Three ones above the exponent leave infinity infinite, and make all else 2^112 times too large.
  const Floats raised = hn::BitCast(kF32, hn::Or(hn::ShiftLeft<13>(bits), word(0x70000000)));
  // A denormal number has no leading 1, and twice the unit. Only for such is that the smaller reading.
  const Floats denormal = hn::MulAdd(raised, splat(0x1p-111F), splat(-0x1p-14F));
  const Floats magnitude = hn::Min(denormal, hn::Mul(raised, splat(0x1p-112F)));
  return hn::Or(magnitude, hn::BitCast(kF32, hn::And(hn::ShiftLeft<16>(bits), word(INT32_MIN))));
}
#else
HWY_INLINE Floats load_float16(const uint16_t* from) {
  const Words bits = load_halves(from);
  const Words magnitude = hn::And(bits, word(0x7FFF));
  const Words bias = hn::IfThenElse(hn::Lt(magnitude, word(0x7C00)), word(kRebias), word(2 * kRebias));
  const Floats denormal = hn::Sub(hn::BitCast(kF32, hn::Or(magnitude, word(kOneHalf))), splat(0.5F));
  const Words result = hn::IfThenElse(hn::Lt(magnitude, word(0x400)), hn::BitCast(kWords, denormal),
                                      hn::Add(hn::ShiftLeft<13>(magnitude), bias));
  return hn::BitCast(kF32, hn::Or(result, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
}
#endif
#endif

HWY_INLINE Floats load_bfloat16(const uint16_t* from) {
  return hn::BitCast(kF32, hn::ShiftLeft<16>(load_halves(from)));
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
