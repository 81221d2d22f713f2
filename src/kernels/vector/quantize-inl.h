// Vectors of integer codes, compiled once for each instruction set.

#if defined(SARDONYX_KERNELS_QUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_QUANTIZE_INL_H_
#undef SARDONYX_KERNELS_QUANTIZE_INL_H_
#else
#define SARDONYX_KERNELS_QUANTIZE_INL_H_
#endif

#include "kernels/simd/words-inl.h"
#include "kernels/vector/quantize.h"

/// For the body of a loop over vectors, which must be inlined to keep them in registers.
#define SARDONYX_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

inline constexpr hn::RebindToUnsigned<FloatTag> kUnsignedWords;

/// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold.
inline constexpr float kRounder = 0x1.8p23F;

// These take the number of lanes that the row still has; with a constant `kLanes` they are plain loads and
// stores.

HWY_INLINE Floats load_some(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : load_first(from, count);
}

HWY_INLINE void store_some(Floats vector, float* to, int64_t count) {
  count >= kLanes ? store(vector, to) : store_first(vector, to, count);
}

/// `Code` has 8 or 16 bits.
template <class Code>
HWY_INLINE Words load_codes(const Code* from, int64_t count) {
  const hn::Rebind<Code, FloatTag> codes;
  if (count >= kLanes) [[likely]]
    return hn::PromoteTo(kWords, hn::LoadU(codes, from));
  Code lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(Code));
  return hn::PromoteTo(kWords, hn::LoadU(codes, lanes));
}

/// Stores the low bits of each lane.
template <class Code>
HWY_INLINE void store_codes(Words words, Code* to, int64_t count) {
  const hn::Rebind<Code, FloatTag> codes;
  const auto narrow = hn::TruncateTo(codes, hn::BitCast(kUnsignedWords, words));
  if (count >= kLanes) [[likely]]
    return hn::StoreU(narrow, codes, to);
  Code lanes[kLanes];
  hn::StoreU(narrow, codes, lanes);
  std::memcpy(to, lanes, count * sizeof(Code));
}

/// Calls `body(first, lanes)` for each vector of a row, so that `lanes` is a constant for all but the last.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(first, kLanes);
  if (first < count) body(first, count - first);
}

/// Takes values in units of the scale to the codes of one type and back.
class CodeLanes {
 public:
  HWY_INLINE explicit CodeLanes(CodeType type)
      : lowest_(splat(static_cast<float>(type.lowest()))),
        highest_(splat(static_cast<float>(type.highest()))),
        mask_(hn::Set(kWords, type.mask())),
        sign_(hn::Set(kWords, -type.lowest())) {}

  /// The nearest integer that has a code, plus `kRounder`.
  HWY_INLINE Floats nearest(Floats steps, Floats zero_point) const {
    const Floats above = hn::Max(steps, hn::Sub(lowest_, zero_point));
    return hn::Add(hn::Min(above, hn::Sub(highest_, zero_point)), splat(kRounder));
  }
  HWY_INLINE Words encode(Floats steps, Floats zero_point) const {
    return hn::And(hn::BitCast(kWords, hn::Add(nearest(steps, zero_point), zero_point)), mask_);
  }
  HWY_INLINE Floats decode(Words codes, Floats zero_point) const {
    const Floats above_lowest = hn::ConvertTo(kF32, hn::Xor(hn::And(codes, mask_), sign_));
    return hn::Sub(above_lowest, hn::Sub(zero_point, lowest_));
  }

 private:
  Floats lowest_;
  Floats highest_;
  Words mask_;
  Words sign_;
};

#undef SARDONYX_X86
#if HWY_TARGET == HWY_AVX3
#define SARDONYX_X86(intrinsic) _mm512_##intrinsic
#elif HWY_TARGET == HWY_AVX2
#define SARDONYX_X86(intrinsic) _mm256_##intrinsic
#endif

/// Writes rows of 8-bit codes.
class ByteEncoder {
 public:
  HWY_INLINE explicit ByteEncoder(const Quantization& of)
      : coder_({8, of.type.is_signed}), zero_point_(splat(of.zero_point)) {
#ifdef SARDONYX_X86
    raise_.raw =
        SARDONYX_X86(set1_epi16)(static_cast<int16_t>(static_cast<int>(of.zero_point) - of.type.lowest()));
    signs_.raw = SARDONYX_X86(set1_epi8)(static_cast<int8_t>(of.type.lowest()));
#endif
  }

  /// `steps(first, lanes)` gives a vector of the row in units of the scale.
  template <class Steps>
  HWY_INLINE void write(uint8_t* to, int64_t count, const Steps& steps) const {
    int64_t i = 0;
#ifdef SARDONYX_X86
    // The instructions that narrow also saturate, and serve several vectors at once.
    const hn::Repartition<uint8_t, FloatTag> bytes;
    const auto two_vectors = [&](int64_t first) SARDONYX_INLINE_LAMBDA {
      return to_shorts(steps(first, kLanes), steps(first + kLanes, kLanes));
    };
    for (; i + 4 * kLanes <= count; i += 4 * kLanes)
      hn::StoreU(hn::BitCast(bytes, to_bytes(two_vectors(i), two_vectors(i + 2 * kLanes))), bytes, to + i);
    if (i + 2 * kLanes <= count) {
      const hn::Half<decltype(bytes)> half;
      const Words shorts = two_vectors(i);
      hn::StoreU(hn::LowerHalf(half, hn::BitCast(bytes, to_bytes(shorts, shorts))), half, to + i);
      i += 2 * kLanes;
    }
    if (i == count) return;
#endif
    for_each_vector(count - i, [&](int64_t j, int64_t lanes) SARDONYX_INLINE_LAMBDA {
      store_codes(coder_.encode(steps(i + j, lanes), zero_point_), to + i + j, lanes);
    });
  }

 private:
#ifdef SARDONYX_X86
  HWY_INLINE Words to_shorts(Floats low, Floats high) const {
    // Too large a number would convert to the lowest integer, as NaN does.
    const Floats limit = splat(1024);
    const auto shorts = SARDONYX_X86(packs_epi32)(SARDONYX_X86(cvtps_epi32)(hn::Min(limit, low).raw),
                                                  SARDONYX_X86(cvtps_epi32)(hn::Min(limit, high).raw));
    return Words{SARDONYX_X86(adds_epi16)(shorts, raise_.raw)};
  }

  HWY_INLINE Words to_bytes(Words low, Words high) const {
    // Narrowing works within 128-bit blocks, and so leaves four bytes of each vector in turn.
    static constexpr auto kOrder = [] {
      std::array<int32_t, kLanes> order{};
      for (int32_t i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
      return order;
    }();
    const Words bytes = hn::Xor(Words{SARDONYX_X86(packus_epi16)(low.raw, high.raw)}, signs_);
    return hn::TableLookupLanes(bytes, hn::SetTableIndices(kWords, kOrder.data()));
  }

  Words raise_;
  Words signs_;
#endif
  CodeLanes coder_;
  Floats zero_point_;
};

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
