// The vocabulary of the kernels, compiled once for each instruction set. Only what Highway 1.0.3 has may be
// used.

#if defined(SARDONYX_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_SIMD_INL_H_
#undef SARDONYX_KERNELS_SIMD_INL_H_
#else
#define SARDONYX_KERNELS_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#if HWY_ARCH_WASM
#include "kernels/simd/wasm_ops.h"
#endif

/// Whether `hn::Min` and `hn::Max` give their second operand if either is NaN.
#undef SARDONYX_EXTREMES_KEEP_SECOND
#define SARDONYX_EXTREMES_KEEP_SECOND ((HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_WASM)

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

#if !HWY_ARCH_WASM
namespace hn = hwy::HWY_NAMESPACE;
#endif

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kF32;

/// Floats in a vector: 1 (the baseline of older Highways), 4, 8 or 16. Every target here has a fixed width.
inline constexpr int64_t kLanes = hn::MaxLanes(kF32);
/// Scales an estimate of cycles that was made for 8 lanes.
inline constexpr int64_t kSlowdown = kLanes < 8 ? 8 / kLanes : 1;

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }
HWY_INLINE void store(Floats vector, float* to) { hn::StoreU(vector, kF32, to); }

// Tensors have no padding, so the end of a row is read and written with these.

/// The first `count` lanes, at most `kLanes`; the others are zero.
HWY_INLINE Floats load_first(const float* from, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kF32, static_cast<size_t>(count)), kF32, from);
#elif HWY_ARCH_WASM
  return hn::LoadFirst(from, count);
#else
  HWY_ALIGN float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Floats vector, float* to, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(vector, hn::FirstN(kF32, static_cast<size_t>(count)), kF32, to);
#elif HWY_ARCH_WASM
  hn::StoreFirst(vector, to, count);
#else
  // AVX2's masked store is slower than this on AMD processors.
  HWY_ALIGN float lanes[kLanes];
  store(vector, lanes);
  if (count >= kLanes) return store(vector, to);
  int64_t done = 0;
  HWY_UNROLL(4)
  for (int64_t part = kLanes / 2; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(to + done, lanes + done, part * sizeof(float));
    done += part;
  }
#endif
}

HWY_INLINE float sum_of(Floats vector) { return hn::GetLane(hn::SumOfLanes(kF32, vector)); }
HWY_INLINE float max_of(Floats vector) { return hn::GetLane(hn::MaxOfLanes(kF32, vector)); }

/// Limits `x` to `low..high`, and keeps a NaN.
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) {
#if SARDONYX_EXTREMES_KEEP_SECOND
  return hn::Min(high, hn::Max(low, x));
#else
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

/// Transposes a square of `kLanes` vectors in place.
HWY_INLINE void transpose_square([[maybe_unused]] Floats (&rows)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kLanes <= 8) {
    // Squares of 4 within each 128-bit block, then the blocks.
    const hn::Repartition<double, FloatTag> pairs;
    HWY_UNROLL(2)
    for (int64_t group = 0; group < kLanes; group += 4) {
      Floats* r = rows + group;
      const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(kF32, r[0], r[1]));
      const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(kF32, r[2], r[3]));
      const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(kF32, r[0], r[1]));
      const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(kF32, r[2], r[3]));
      r[0] = hn::BitCast(kF32, hn::InterleaveLower(pairs, low01, low23));
      r[1] = hn::BitCast(kF32, hn::InterleaveUpper(pairs, low01, low23));
      r[2] = hn::BitCast(kF32, hn::InterleaveLower(pairs, high01, high23));
      r[3] = hn::BitCast(kF32, hn::InterleaveUpper(pairs, high01, high23));
    }
    HWY_UNROLL(4)
    for (int64_t i = 4; i < kLanes; ++i) {
      const Floats upper = hn::ConcatUpperUpper(kF32, rows[i], rows[i - 4]);
      rows[i - 4] = hn::ConcatLowerLower(kF32, rows[i], rows[i - 4]);
      rows[i] = upper;
    }
  } else {
    // Each round moves one bit of the column number into the row number.
    HWY_UNROLL(4)
    for (int64_t round = 1; round < kLanes; round *= 2) {
      Floats next[kLanes];
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kLanes / 2; ++i) {
        next[i] = hn::ConcatEven(kF32, rows[2 * i + 1], rows[2 * i]);
        next[i + kLanes / 2] = hn::ConcatOdd(kF32, rows[2 * i + 1], rows[2 * i]);
      }
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) rows[i] = next[i];
    }
  }
#endif
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
