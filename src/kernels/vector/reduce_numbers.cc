// The folds of doubles and integers.

#include "kernels/vector/reduce.h"

// They wait for the memory, so wider vectors would add only size.
#ifndef SARDONYX_WITHOUT_AVX512
#define SARDONYX_WITHOUT_AVX512
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/reduce_numbers.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// One fold on vectors of one width.
template <Fold kFold, class Tag>
struct Folding {
  using T = hn::TFromD<Tag>;
  using Vector = hn::Vec<Tag>;
  static constexpr Tag kTag = {};

  static HWY_INLINE Vector term(const T* x) {
    const Vector value = hn::LoadU(kTag, x);
    if constexpr (kFold == Fold::kSumOfMagnitudes) return hn::Abs(value);
    if constexpr (kFold == Fold::kSumOfSquares) return hn::Mul(value, value);
    return value;
  }

  static HWY_INLINE Vector join(Vector a, Vector b) {
    if constexpr (joining(kFold) == Fold::kSum) {
      return hn::Add(a, b);
    } else if constexpr (std::is_integral_v<T>) {
      return kFold == Fold::kMax ? hn::Max(a, b) : hn::Min(a, b);
    } else {
      // All bits set are a NaN.
      const auto spoiled = hn::Or(hn::IsNaN(a), hn::IsNaN(b));
      return hn::Or(kFold == Fold::kMax ? hn::Max(a, b) : hn::Min(a, b), hn::VecFromMask(kTag, spoiled));
    }
  }
};

template <Fold kFold, class T>
struct Loops {
  using Many = Folding<kFold, hn::ScalableTag<T>>;
  using One = Folding<kFold, hn::CappedTag<T, 1>>;
  static constexpr int64_t kCount = hn::MaxLanes(Many::kTag);

  static void rows(const void* from, int64_t rows, int64_t length, void* to) {
    const auto* x = static_cast<const T*>(from);
    for (int64_t row = 0; row < rows; ++row, x += length) {
      auto total = One::term(x);
      int64_t i = 1;
      if (length >= 2 * kCount) {
        auto sums = Many::join(Many::term(x), Many::term(x + kCount));
        // A tree of four vectors at a time keeps the chain through `sums` short.
        for (i = 2 * kCount; i + 4 * kCount <= length; i += 4 * kCount) {
          const auto first = Many::join(Many::term(x + i), Many::term(x + i + kCount));
          const auto second = Many::join(Many::term(x + i + 2 * kCount), Many::term(x + i + 3 * kCount));
          sums = Many::join(sums, Many::join(first, second));
        }
        for (; i + kCount <= length; i += kCount) sums = Many::join(sums, Many::term(x + i));
        HWY_ALIGN T lanes[kCount];
        hn::Store(sums, Many::kTag, lanes);
        total = hn::LoadU(One::kTag, lanes);
        for (int64_t lane = 1; lane < kCount; ++lane)
          total = One::join(total, hn::LoadU(One::kTag, lanes + lane));
      }
      for (; i < length; ++i) total = One::join(total, One::term(x + i));
      static_cast<T*>(to)[row] = hn::GetLane(total);
    }
  }

  /// Rows `first..end` of the columns from `column` on that fill whole vectors. Returns the next column.
  template <class Width>
  static HWY_INLINE int64_t band(const T* x, int64_t first, int64_t end, int64_t stride, int64_t column,
                                 int64_t columns, T* y) {
    constexpr int64_t kStep = hn::MaxLanes(Width::kTag);
    for (; column + kStep <= columns; column += kStep) {
      auto total = Width::term(x + first * stride + column);
      for (int64_t row = first + 1; row < end; ++row)
        total = Width::join(total, Width::term(x + row * stride + column));
      if (first > 0) total = Width::join(hn::LoadU(Width::kTag, y + column), total);
      hn::StoreU(total, Width::kTag, y + column);
    }
    return column;
  }

  static void columns(const void* from, int64_t length, int64_t stride, int64_t columns, void* to) {
    constexpr int64_t kBand = 8;
    const auto* x = static_cast<const T*>(from);
    for (int64_t first = 0; first < length; first += kBand) {
      const int64_t end = std::min(first + kBand, length);
      const int64_t column = band<Many>(x, first, end, stride, 0, columns, static_cast<T*>(to));
      if constexpr (kCount > 1) band<One>(x, first, end, stride, column, columns, static_cast<T*>(to));
    }
  }
};

}  // namespace

/// The dispatching macro takes no comma, so the fold and the type come as a pair.
template <class Pair>
FoldLoops number_loops() {
  using T = Pair::second_type;
  using Chosen = Loops<Pair::first_type::value, T>;
  return {sizeof(T), Chosen::rows, Chosen::columns};
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

template <Fold kFold, class T>
FoldLoops fold_loops() {
  using Pair = std::pair<std::integral_constant<Fold, kFold>, T>;
  return SARDONYX_DISPATCH(number_loops<Pair>)();
}

template FoldLoops fold_loops<Fold::kSum, double>();
template FoldLoops fold_loops<Fold::kSumOfMagnitudes, double>();
template FoldLoops fold_loops<Fold::kSumOfSquares, double>();
template FoldLoops fold_loops<Fold::kSum, uint32_t>();
template FoldLoops fold_loops<Fold::kSum, uint64_t>();
template FoldLoops fold_loops<Fold::kMax, double>();
template FoldLoops fold_loops<Fold::kMin, double>();
template FoldLoops fold_loops<Fold::kMax, int8_t>();
template FoldLoops fold_loops<Fold::kMin, int8_t>();
template FoldLoops fold_loops<Fold::kMax, uint8_t>();
template FoldLoops fold_loops<Fold::kMin, uint8_t>();
template FoldLoops fold_loops<Fold::kMax, int32_t>();
template FoldLoops fold_loops<Fold::kMin, int32_t>();
template FoldLoops fold_loops<Fold::kMax, int64_t>();
template FoldLoops fold_loops<Fold::kMin, int64_t>();

}  // namespace sardonyx::kernels
#endif
