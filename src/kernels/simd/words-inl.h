// Vectors of 32-bit integers, with as many lanes as those of floats.

#if defined(SARDONYX_KERNELS_SIMD_WORDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_SIMD_WORDS_INL_H_
#undef SARDONYX_KERNELS_SIMD_WORDS_INL_H_
#else
#define SARDONYX_KERNELS_SIMD_WORDS_INL_H_
#endif

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<FloatTag> kWords;
using Words = hn::Vec<decltype(kWords)>;

HWY_INLINE Words word(int32_t value) { return hn::Set(kWords, value); }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
