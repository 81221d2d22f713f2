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

/// The sum of a vector's blocks of four lanes.
template <class Tag, class Vector>
HWY_INLINE auto fold_blocks([[maybe_unused]] Tag tag, Vector vector) {
  if constexpr (hn::MaxLanes(Tag()) <= 4) {
    return vector;
  } else {
    const hn::Half<Tag> half;
    return fold_blocks(half, hn::Add(LowerHalf(half, vector), UpperHalf(half, vector)));
  }
}

inline constexpr int kSummed = 4;

/// The sum of each vector's lanes.
HWY_INLINE void store_sums(const Floats (&vectors)[kSummed], float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kSummed; ++i) store(vectors[i], to + i);
#else
  const auto interleaved_sum = [](auto tag, Floats a, Floats b) HWY_ATTR {
    return hn::Add(hn::BitCast(kF32, hn::InterleaveLower(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))),
                   hn::BitCast(kF32, hn::InterleaveUpper(tag, hn::BitCast(tag, a), hn::BitCast(tag, b))));
  };
  const Floats sums =
      interleaved_sum(hn::Repartition<double, FloatTag>(), interleaved_sum(kF32, vectors[0], vectors[1]),
                      interleaved_sum(kF32, vectors[2], vectors[3]));
  hn::StoreU(fold_blocks(kF32, sums), hn::Full128<float>(), to);
#endif
}

/// `terms` are the mask's elements; bools count as 0 and 1.
HWY_INLINE Floats masked(Floats scores, Floats terms, ScoreMask::Kind kind, Floats fill) {
  using enum ScoreMask::Kind;
  if (kind == kAdd) return hn::Add(scores, terms);
  if (kind == kKeepWhereTrue) return hn::IfThenElse(hn::Eq(terms, splat(0)), fill, scores);
  if (kind == kKeepWhereFalse) return hn::IfThenElse(hn::Eq(terms, splat(0)), scores, fill);
  if (kind == kMultiply) return hn::Mul(scores, terms);
  return kind == kAtLeast ? at_least(scores, terms) : at_most(scores, terms);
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
