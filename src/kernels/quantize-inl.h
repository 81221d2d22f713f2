// Vectors of integer codes, compiled once for each instruction set.

#if defined(SARDONYX_KERNELS_QUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_QUANTIZE_INL_H_
#undef SARDONYX_KERNELS_QUANTIZE_INL_H_
#else
#define SARDONYX_KERNELS_QUANTIZE_INL_H_
#endif

#include "kernels/quantize.h"
#include "kernels/simd-inl.h"

/// For the body of a loop over vectors, which must be inlined to keep them in registers.
#define SARDONYX_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWords;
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

/// `Code` is uint8_t or uint16_t.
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

/// Writes rows of 8-bit codes.
class ByteEncoder {
 public:
  HWY_INLINE explicit ByteEncoder(const Quantization& of)
      : coder_({8, of.type.is_signed}), zero_point_(splat(of.zero_point)) {
#if HWY_TARGET == HWY_AVX2
    raise_ = _mm256_set1_epi16(static_cast<int16_t>(static_cast<int>(of.zero_point) - of.type.lowest()));
    signs_ = _mm256_set1_epi8(static_cast<int8_t>(of.type.lowest()));
#endif
  }

  /// `steps(first, lanes)` gives a vector of the row in units of the scale.
  template <class Steps>
  HWY_INLINE void write(uint8_t* to, int64_t count, const Steps& steps) const {
    int64_t i = 0;
#if HWY_TARGET == HWY_AVX2
    // The instructions that narrow also saturate, and serve several vectors at once.
    const auto sixteen = [&](int64_t first) SARDONYX_INLINE_LAMBDA {
      return to_shorts(steps(first, kLanes), steps(first + kLanes, kLanes));
    };
    for (; i + 32 <= count; i += 32) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i), to_bytes(sixteen(i), sixteen(i + 16)));
    }
    if (i + 16 <= count) {
      const __m256i half = sixteen(i);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), _mm256_castsi256_si128(to_bytes(half, half)));
      i += 16;
    }
    if (i == count) return;
#endif
    for_each_vector(count - i, [&](int64_t j, int64_t lanes) SARDONYX_INLINE_LAMBDA {
      store_codes(coder_.encode(steps(i + j, lanes), zero_point_), to + i + j, lanes);
    });
  }

 private:
#if HWY_TARGET == HWY_AVX2
  HWY_INLINE __m256i to_shorts(Floats low, Floats high) const {
    // Too large a number would convert to the lowest integer, as NaN does.
    const Floats limit = splat(1024);
    const __m256i shorts = _mm256_packs_epi32(_mm256_cvtps_epi32(hn::Min(limit, low).raw),
                                              _mm256_cvtps_epi32(hn::Min(limit, high).raw));
    return _mm256_adds_epi16(shorts, raise_);
  }
  HWY_INLINE __m256i to_bytes(__m256i low, __m256i high) const {
    const __m256i bytes = _mm256_xor_si256(_mm256_packus_epi16(low, high), signs_);
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }

  __m256i raise_;
  __m256i signs_;
#endif
  CodeLanes coder_;
  Floats zero_point_;
};

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
