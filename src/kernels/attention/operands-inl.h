// What attention's kernels share: how they read their operands, and what they do to scores.

#if defined(SARDONYX_KERNELS_OPERANDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_OPERANDS_INL_H_
#undef SARDONYX_KERNELS_OPERANDS_INL_H_
#else
#define SARDONYX_KERNELS_OPERANDS_INL_H_
#endif

#include "kernels/simd/halves-inl.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// A vector of a row's elements, from `column` on.
template <Encoding kEncoding>
HWY_INLINE Floats load_as(const std::byte* row, int64_t column) {
  if constexpr (kEncoding == Encoding::kFloat) {
    return load(reinterpret_cast<const float*>(row) + column);
  } else if constexpr (kEncoding == Encoding::kFloat16) {
    return load_float16(reinterpret_cast<const uint16_t*>(row) + column);
  } else if constexpr (kEncoding == Encoding::kBfloat16) {
    return load_bfloat16(reinterpret_cast<const uint16_t*>(row) + column);
  } else if constexpr (kEncoding == Encoding::kFloat8) {
    const Words bits = hn::PromoteTo(
        kWords, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), reinterpret_cast<const uint8_t*>(row) + column));
    const Words magnitude = hn::And(bits, word(0x7F));
    const Floats denormal = hn::Mul(hn::ConvertTo(kF32, magnitude), splat(0x1p-9F));
    Words result = hn::ShiftLeft<20>(hn::Add(magnitude, word(kFloat8Rebias)));
    result = hn::IfThenElse(hn::Lt(magnitude, word(8)), hn::BitCast(kWords, denormal), result);
    result = hn::IfThenElse(hn::Eq(magnitude, word(0x7F)), word(0x7FC00000), result);
    return hn::BitCast(kF32, hn::Or(result, hn::ShiftLeft<24>(hn::Xor(bits, magnitude))));
  } else {
    static_assert(kEncoding == Encoding::kInt8);
    const auto codes =
        hn::LoadU(hn::Rebind<int8_t, FloatTag>(), reinterpret_cast<const int8_t*>(row) + column);
    return hn::ConvertTo(kF32, hn::PromoteTo(kWords, codes));
  }
}

template <Encoding kEncoding, bool kWhole>
HWY_INLINE Floats load_as(const std::byte* row, VectorSpan<kWhole> span) {
  if constexpr (kWhole) {
    return load_as<kEncoding>(row, span.start);
  } else if constexpr (kEncoding == Encoding::kFloat) {
    return span.load(reinterpret_cast<const float*>(row));
  } else {
    std::byte rest[bytes_of(kEncoding, kLanes)] = {};
    std::memcpy(rest, row + bytes_of(kEncoding, span.start), bytes_of(kEncoding, span.count));
    return load_as<kEncoding>(rest, 0);
  }
}

/// A row for each lane.
using LaneRows = std::array<const std::byte*, kLanes>;

/// Calls `visit(column, vector)` for the first `count` columns of the rows.
template <Encoding kEncoding, class Visit>
HWY_INLINE void for_each_column(const LaneRows& rows, int64_t count, const Visit& visit) {
  for_each_span(count, [&](auto span) HWY_ATTR {
    Floats square[kLanes];
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanes; ++i) square[i] = load_as<kEncoding>(rows[i], span);
    transpose_square(square);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanes; ++i) {
      if (i < span.count) visit(span.start + i, square[i]);
    }
  });
}

/// `first` and the rows after it. The last of `count` stands in for those that are missing.
HWY_INLINE LaneRows lane_rows(const float* first, int64_t stride, int64_t count) {
  LaneRows rows;
  for (int64_t i = 0; i < kLanes; ++i)
    rows[i] = reinterpret_cast<const std::byte*>(first + std::min(i, count - 1) * stride);
  return rows;
}

/// `terms` are the mask's elements; bools count as 0 and 1.
HWY_INLINE Floats masked(Floats scores, Floats terms, ScoreMask::Kind kind, Floats fill) {
  if (kind == ScoreMask::Kind::kAdd) return hn::Add(scores, terms);
  const auto is_false = hn::Eq(terms, splat(0));
  return kind == ScoreMask::Kind::kKeepWhereTrue ? hn::IfThenElse(is_false, fill, scores)
                                                 : hn::IfThenElse(is_false, scores, fill);
}

/// How many exponentials are interleaved.
inline constexpr int kChains = 4;

/// Replaces `count` vectors, `stride` apart, with `exp(x - shift)`, and returns their sum. They must be
/// padded with `kMaskedScore` to a multiple of `kChains`.
HWY_INLINE Floats exponentiate(float* scores, int64_t count, int64_t stride, Floats shift) {
  Floats sum = splat(0);
  for (; count > 0; count -= kChains, scores += kChains * stride) {
    Floats weights[kChains];
    HWY_UNROLL(8)
    for (int i = 0; i < kChains; ++i) weights[i] = hn::Sub(load(scores + i * stride), shift);
    exp_nonpositive(weights);
    HWY_UNROLL(8)
    for (int i = 0; i < kChains; ++i) store(weights[i], scores + i * stride);
    sum = hn::Add(sum, hn::Add(hn::Add(weights[0], weights[1]), hn::Add(weights[2], weights[3])));
  }
  return sum;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
