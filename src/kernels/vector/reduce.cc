#include "kernels/vector/reduce.h"

#include "kernels/vector/short_slices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/reduce.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <Fold kFold>
constexpr float kNeutral = kFold == Fold::kProduct ? 1
                           : kFold == Fold::kMax   ? -kInfinity
                           : kFold == Fold::kMin   ? kInfinity
                                                   : 0;

template <Fold kFold>
HWY_INLINE Floats term_of(Floats x) {
  if constexpr (kFold == Fold::kSumOfMagnitudes) return hn::Abs(x);
  if constexpr (kFold == Fold::kSumOfSquares) return hn::Mul(x, x);
  return x;
}

template <Fold kFold>
HWY_INLINE Floats join(Floats total, Floats term) {
  if constexpr (joining(kFold) == Fold::kSum) return hn::Add(total, term);
  if constexpr (kFold == Fold::kProduct) return hn::Mul(total, term);
  const Floats extreme = kFold == Fold::kMax ? hn::Max(term, total) : hn::Min(term, total);
#if SARDONYX_EXTREMES_KEEP_SECOND
  const auto spoiled = hn::IsNaN(term);  // These instructions already keep a NaN in their second operand.
#else
  const auto spoiled = hn::Or(hn::IsNaN(term), hn::IsNaN(total));
#endif
  return hn::Or(extreme, hn::VecFromMask(kF32, spoiled));
}

template <Fold kFold>
HWY_INLINE float fold_row(const float* x, int64_t count) {
  const auto term = [&](int64_t i, auto lanes)
                        SARDONYX_LOOP_BODY { return term_of<kFold>(lanes.read(x + i)); };
  if constexpr (joining(kFold) == Fold::kSum) {
    return static_cast<float>(sum_row(count, term));
  } else {
    const Floats total = fold_lanes(count, kNeutral<kFold>, term,
                                    [](Floats a, Floats b) SARDONYX_LOOP_BODY { return join<kFold>(a, b); });
    if constexpr (kFold == Fold::kProduct) {
      HWY_ALIGN float factors[kLanes];
      store(total, factors);
      for (int64_t i = 1; i < kLanes; ++i) factors[0] *= factors[i];
      return factors[0];
    }
    if (!hn::AllFalse(kF32, hn::IsNaN(total))) return std::numeric_limits<float>::quiet_NaN();
    return kFold == Fold::kMax ? max_of(total) : hn::GetLane(hn::MinOfLanes(kF32, total));
  }
}

template <Fold kFold>
HWY_NOINLINE void fold_each_row(const void* x, int64_t rows, int64_t length, void* y) {
  for (int64_t row = 0; row < rows; ++row)
    static_cast<float*>(y)[row] = fold_row<kFold>(static_cast<const float*>(x) + row * length, length);
}

template <Fold kFold>
HWY_NOINLINE void fold_few_rows(const float* x, int64_t length, int64_t stride, int64_t columns, float* y) {
  int64_t first = 0;
  for (; first + 4 * kLanes <= columns; first += 4 * kLanes) {
    Floats totals[4];
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) totals[k] = term_of<kFold>(load(x + first + k * kLanes));
    for (int64_t row = 1; row < length; ++row) {
      const float* from = x + row * stride + first;
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k) totals[k] = join<kFold>(totals[k], term_of<kFold>(load(from + k * kLanes)));
    }
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) store(totals[k], y + first + k * kLanes);
  }
  for_row(first, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    Floats total = term_of<kFold>(lanes.read(x + i));
    for (int64_t row = 1; row < length; ++row)
      total = join<kFold>(total, term_of<kFold>(lanes.read(x + row * stride + i)));
    lanes.write(total, y + i);
  });
}

/// Halving keeps sums accurate, and the rows that are read at once few enough for the prefetcher.
template <Fold kFold>
HWY_NOINLINE void fold_halves(const void* from, int64_t length, int64_t stride, int64_t columns, void* to) {
  const auto* x = static_cast<const float*>(from);
  auto* y = static_cast<float*>(to);
  if (length <= (stride > 64 ? 8 : 32)) return fold_few_rows<kFold>(x, length, stride, columns, y);
  HWY_ALIGN float second[ColumnBlock::kMostColumns];
  const int64_t half = length / 2;
  fold_halves<kFold>(x, half, stride, columns, y);
  fold_halves<kFold>(x + half * stride, length - half, stride, columns, second);
  for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    lanes.write(join<kFold>(lanes.read(y + i), lanes.read(second + i)), y + i);
  });
}

HWY_INLINE bool all_within(Floats x, float least) {
  return hn::AllTrue(kF32, hn::And(hn::Ge(x, splat(least)), hn::Lt(x, splat(kInfinity))));
}

}  // namespace

template <Fold kFold>
FoldLoops float_fold_loops() {
  return {sizeof(float), fold_each_row<kFold>, fold_halves<kFold>};
}

bool divide_sums(float* sums, int64_t count, float divisor) {
  bool safe = true;
  for_row(0, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    const Floats mean = hn::Div(lanes.read(sums + i), splat(divisor));
    safe &= all_within(hn::Abs(mean), 0);
    lanes.write(mean, sums + i);
  });
  return safe;
}

bool take_roots(float* sums, int64_t count) {
  bool safe = true;
  for_row(0, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    const Floats root = hn::Sqrt(lanes.or_else(lanes.read(sums + i), 1));
    safe &= all_within(root, kSmallestSafeRoot);
    lanes.write(root, sums + i);
  });
  return safe;
}

int64_t find_in_row(Extreme extreme, const float* x, int64_t length) {
  float best = 0;
  (extreme.largest ? fold_each_row<Fold::kMax> : fold_each_row<Fold::kMin>)(x, 1, length, &best);
  const auto holds_best = [&](int64_t i) SARDONYX_LOOP_BODY {
    const Floats values = load(x + i);
    return !hn::AllFalse(kF32, hn::Or(hn::Eq(values, splat(best)), hn::IsNaN(values)));
  };
  if (extreme.last) {
    int64_t end = length;
    while (end > kLanes && !holds_best(end - kLanes)) end -= kLanes;
    while (end > 1 && x[end - 1] != best && !std::isnan(x[end - 1])) --end;
    return end - 1;
  }
  int64_t i = 0;
  while (i + kLanes < length && !holds_best(i)) i += kLanes;
  while (i + 1 < length && x[i] != best && !std::isnan(x[i])) ++i;
  return i;
}

void find_in_columns(Extreme extreme, const float* x, const Slices& slices, int64_t columns,
                     int64_t* positions) {
  HWY_ALIGN float best[ColumnBlock::kMostColumns];
  HWY_ALIGN float where[ColumnBlock::kMostColumns];
  const Floats sign = splat(extreme.largest ? 0.0F : -0.0F);
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(splat(-kInfinity), best + i);
    store(splat(extreme.last ? static_cast<float>(slices.length - 1) : 0), where + i);
  }
  // A band of rows passes while the best so far stay in registers.
  constexpr int64_t kBand = 8;
  const int64_t step = extreme.last ? -slices.inner : slices.inner;
  const Floats advance = splat(extreme.last ? -1 : 1);
  for (int64_t done = 0; done < slices.length; done += kBand) {
    const int64_t first = extreme.last ? slices.length - 1 - done : done;
    const int64_t rows = std::min(kBand, slices.length - done);
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      Floats held = load(best + i);
      Floats found = load(where + i);
      Floats position = splat(static_cast<float>(first));
      for (int64_t row = 0; row < rows; ++row, position = hn::Add(position, advance)) {
        const Floats value = hn::Xor(lanes.read(x + first * slices.inner + row * step + i), sign);
        const auto keep = hn::Or(hn::Le(value, held), hn::IsNaN(held));
        held = hn::IfThenElse(keep, held, value);
        found = hn::IfThenElse(keep, found, position);
      }
      store(held, best + i);
      store(found, where + i);
    });
  }
  for (int64_t i = 0; i < columns; ++i) positions[i] = static_cast<int64_t>(where[i]);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

template <Fold kFold>
FoldLoops float_fold_loops() {
  return SARDONYX_DISPATCH(float_fold_loops<kFold>)();
}

template FoldLoops float_fold_loops<Fold::kSum>();
template FoldLoops float_fold_loops<Fold::kSumOfMagnitudes>();
template FoldLoops float_fold_loops<Fold::kSumOfSquares>();
template FoldLoops float_fold_loops<Fold::kProduct>();
template FoldLoops float_fold_loops<Fold::kMax>();
template FoldLoops float_fold_loops<Fold::kMin>();

void fold_slices(const FoldLoops& loops, const FoldLoops& joiner, const Slices& slices, const void* x,
                 void* y, Workspace& workspace) {
  const int64_t length = slices.length;
  const int64_t inner = slices.inner;
  const int64_t bytes = loops.element_bytes;
  const auto from = [&](int64_t i) { return static_cast<const std::byte*>(x) + i * bytes; };
  const auto to = [&](int64_t i) { return static_cast<std::byte*>(y) + i * bytes; };
  // A few long slices are cut into pieces for the threads, at places that depend on the shape alone.
  const int64_t piece = 32768 / inner;
  if (slices.outer < 8 && inner <= ColumnBlock::kMostColumns && length > 2 * piece) {
    const int64_t pieces = ceil_div(length, piece);
    auto* partial = workspace.scratch<std::byte>(slices.outer * pieces * inner * bytes);
    workspace.parallel_ranges(slices.outer * pieces, 8192, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = item % pieces * piece;
        const int64_t count = std::min(piece, length - first);
        const std::byte* part = from((item / pieces * length + first) * inner);
        inner == 1 ? loops.rows(part, 1, count, partial + item * bytes)
                   : loops.columns(part, count, inner, inner, partial + item * inner * bytes);
      }
    });
    fold_slices(joiner, joiner, {slices.outer, pieces, inner}, partial, y, workspace);
  } else if (bytes == sizeof(float) && are_short(slices, 16)) {
    for_transposed_blocks(slices, 0.25, static_cast<const float*>(x), nullptr, workspace,
                          [&](float* block, const Slices& shape, int64_t first) {
                            loops.columns(block, length, shape.inner, shape.inner, to(first));
                          });
  } else if (inner == 1) {
    workspace.parallel_ranges(slices.outer, length * bytes / 16 + 10, [&](int64_t begin, int64_t end) {
      loops.rows(from(begin * length), end - begin, length, to(begin));
    });
  } else {
    for_column_blocks(slices, static_cast<double>(bytes) / 16, workspace, [&](const ColumnBlock& block) {
      loops.columns(from(block.offset), length, inner, block.columns, to(block.slice));
    });
  }
}

bool divide_sums(float* sums, int64_t count, float divisor) {
  return SARDONYX_DISPATCH(divide_sums)(sums, count, divisor);
}

bool take_roots(float* sums, int64_t count) { return SARDONYX_DISPATCH(take_roots)(sums, count); }

void find_extremes(Extreme extreme, const Slices& slices, const float* x, int64_t* positions,
                   Workspace& workspace) {
  if (are_short(slices, 128)) {
    return for_transposed_blocks(
        slices, 0.5, x, nullptr, workspace, [&](float* block, const Slices& shape, int64_t first) {
          SARDONYX_DISPATCH(find_in_columns)(extreme, block, shape, shape.inner, positions + first);
        });
  }
  if (slices.inner > 1) {
    return for_column_blocks(slices, 0.5, workspace, [&](const ColumnBlock& block) {
      SARDONYX_DISPATCH(find_in_columns)(extreme, x + block.offset, slices, block.columns,
                                         positions + block.slice);
    });
  }
  const auto find = SARDONYX_DISPATCH(find_in_row);
  workspace.parallel_ranges(slices.outer, slices.length / 2 + 30, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      positions[row] = find(extreme, x + row * slices.length, slices.length);
  });
}

}  // namespace sardonyx::kernels
#endif
