#include "kernels/vector/softmax.h"

#include "base/stop_checks.h"
#include "kernels/simd/double_math.h"
#include "kernels/simd/plain_loops.h"
#include "kernels/vector/short_slices.h"
#include "kernels/vector/strided_copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/softmax.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"
#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// A NaN may be missed here: it still spoils the sum of exponentials.
HWY_INLINE float largest_in(const float* x, int64_t count) {
  return max_of(fold_lanes(
      count, kLowest, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY { return lanes.read(x + i); },
      [](Floats a, Floats b) SARDONYX_LOOP_BODY { return hn::Max(b, a); }));
}

/// Floats that are added up in one vector, before the sum moves on to a double.
constexpr int64_t kPiece = 128 * kLanes;

/// Writes `exp(x - largest)` to `y`, and returns the sum.
HWY_INLINE double exponentiate(const float* x, int64_t count, float largest, float* y) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    Floats sum = splat(0);
    for_row(first, std::min(count, first + kPiece), [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats term = exp_nonpositive(lanes.or_else(hn::Sub(lanes.read(x + i), splat(largest)), kLowest));
      lanes.write(term, y + i);
      sum = hn::Add(sum, term);
    });
    total += sum_of(sum);
  }
  return total;
}

/// `log(sum(exp(x - largest)))`. The terms of 1 are counted apart, lest they swallow the others: the
/// logarithm of a probability near 1 then keeps its digits.
HWY_INLINE float log_of_sum(const float* x, int64_t count, float largest) {
  double ones = 0;
  double rest = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    Floats ties = splat(0);
    Floats sum = splat(0);
    for_row(first, std::min(count, first + kPiece), [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats shifted = lanes.or_else(hn::Sub(lanes.read(x + i), splat(largest)), kLowest);
      const auto is_largest = hn::Eq(shifted, splat(0));
      ties = hn::Add(ties, hn::IfThenElseZero(is_largest, splat(1)));
      sum = hn::Add(sum, hn::IfThenZeroElse(is_largest, exp_nonpositive(shifted)));
    });
    ones += sum_of(ties);
    rest += sum_of(sum);
  }
  return std::log1p(static_cast<float>(ones - 1 + rest));
}

/// `log(1 + x)`, with what the sum rounds off put back.
HWY_INLINE Floats log_of_one_plus(Floats x) {
  const Floats sum = hn::Add(x, splat(1));
  return hn::Add(log(sum), hn::Div(hn::Sub(x, hn::Sub(sum, splat(1))), sum));
}

}  // namespace

void softmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  // Short rows go through each pass in groups, so that one row's latency is hidden by the next.
  constexpr int64_t kMostRows = 16;
  const int64_t group = std::clamp<int64_t>(2048 / length, 1, kMostRows);
  float per_row[kMostRows];
  for (int64_t first = 0; first < rows; first += group, x += group * length, y += group * length) {
    const int64_t count = std::min(group, rows - first);
    for (int64_t r = 0; r < count; ++r) per_row[r] = largest_in(x + r * length, length);
    for (int64_t r = 0; r < count; ++r) {
      per_row[r] = 1 / static_cast<float>(exponentiate(x + r * length, length, per_row[r], y + r * length));
    }
    for (int64_t r = 0; r < count; ++r) {
      float* row = y + r * length;
      const Floats share = splat(per_row[r]);
      for_row(0, length, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
        lanes.write(hn::Mul(lanes.read(row + i), share), row + i);
      });
    }
  }
}

void log_softmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const float largest = largest_in(x, length);
    const float log_sum = log_of_sum(x, length, largest);
    for_row(0, length, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::Sub(hn::Sub(lanes.read(x + i), splat(largest)), splat(log_sum)), y + i);
    });
  }
}

/// Without a `y`, it writes only the logarithm of each column's sum of exponentials.
void softmax_columns(const float* x, float* y, const Slices& slices, int64_t columns, bool logarithm,
                     float* log_sums) {
  HWY_ALIGN float largest[ColumnBlock::kMostColumns];
  HWY_ALIGN float sum[ColumnBlock::kMostColumns];
  HWY_ALIGN float lost[ColumnBlock::kMostColumns];
  // As in `log_of_sum`, with the first of them left out.
  HWY_ALIGN float ties[ColumnBlock::kMostColumns];
  const int64_t stride = slices.inner;
  const int64_t end = slices.length * stride;
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(splat(kLowest), largest + i);
    store(splat(0), sum + i);
    store(splat(0), lost + i);
    store(splat(-1), ties + i);
  }
  for (int64_t row = 0; row < end; row += stride) {
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      store(hn::Max(lanes.read(x + row + i), load(largest + i)), largest + i);
    });
  }
  for (int64_t row = 0; row < end; row += stride) {
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats shifted = hn::Sub(lanes.read(x + row + i), load(largest + i));
      Floats term = exp_nonpositive(shifted);
      if (y != nullptr) lanes.write(logarithm ? shifted : term, y + row + i);
      if (logarithm) {
        const auto is_largest = hn::Eq(shifted, splat(0));
        store(hn::Add(load(ties + i), hn::IfThenElseZero(is_largest, splat(1))), ties + i);
        term = hn::IfThenZeroElse(is_largest, term);
      }
      add_compensated(term, sum + i, lost + i);
    });
  }
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(logarithm ? log_of_one_plus(hn::Add(load(ties + i), load(sum + i)))
                    : hn::Div(splat(1), load(sum + i)),
          sum + i);
  }
  if (y == nullptr) {
    return for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::Add(load(largest + i), load(sum + i)), log_sums + i);
    });
  }
  for (int64_t row = 0; row < end; row += stride) {
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats value = lanes.read(y + row + i);
      lanes.write(logarithm ? hn::Sub(value, load(sum + i)) : hn::Mul(value, load(sum + i)), y + row + i);
    });
  }
}

float log_sum_exp(const float* x, int64_t count) {
  const float largest = largest_in(x, count);
  if (std::isfinite(largest)) return largest + log_of_sum(x, count, largest);
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(x[i])) return x[i];
  }
  return largest;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

/// Up to this length, rows are quicker as columns. A logarithm for each row moves the limit up.
constexpr int64_t longest_short_row(bool logarithm) { return logarithm ? 24 : 12; }

/// The slices `first..first + count`. Their exponentials are worked out together, in `terms`.
void softmax_group(const Slices& slices, int64_t first, int64_t count, bool logarithm, const double* x,
                   double* y, double* terms, const Workspace& workspace) {
  const int64_t length = slices.length;
  const int64_t stride = slices.inner;
  const auto start_of = [&](int64_t slice) {
    return stride == 1 ? slice * length : slice / stride * stride * length + slice % stride;
  };
  StopChecks checks(workspace);
  for (int64_t slice = 0; slice < count; ++slice) {
    const int64_t start = start_of(first + slice);
    double largest = x[start];
    for (int64_t i = 1; i < length; ++i) largest = std::max(largest, x[start + i * stride]);
    for (int64_t i = 0; i < length; ++i) {
      checks.count(20);  // Fresh pages make this the slowest pass.
      terms[slice * length + i] = y[start + i * stride] = x[start + i * stride] - largest;
    }
  }
  workspace.serial_ranges(count * length, 10, [&](int64_t begin, int64_t end) {
    for_independent<4>(end - begin, [part = terms + begin](int64_t i) { part[i] = doubles::exp(part[i]); });
  });
  for (int64_t slice = 0; slice < count; ++slice, terms += length) {
    double* out = y + start_of(first + slice);
    // As in `log_of_sum`, the terms of 1 are counted apart.
    int64_t ties = 0;
    double rest = 0;
    for (int64_t i = 0; i < length; ++i) {
      ties += terms[i] == 1 ? 1 : 0;
      rest += doubles::choose(terms[i] == 1, 0, terms[i]);
    }
    if (logarithm) {
      const double log_sum = std::log1p(static_cast<double>(ties - 1) + rest);
      for (int64_t i = 0; i < length; ++i) out[i * stride] -= log_sum;
    } else {
      const double share = 1 / (static_cast<double>(ties) + rest);
      for (int64_t i = 0; i < length; ++i) out[i * stride] = terms[i] * share;
    }
  }
}

}  // namespace

void softmax(const Slices& slices, bool logarithm, const float* x, float* y, Workspace& workspace) {
  const int64_t length = slices.length;
  if (are_short(slices, longest_short_row(logarithm))) {
    return for_transposed_blocks(slices, 2, x, y, workspace, [&](float* block, const Slices& shape, int64_t) {
      SARDONYX_DISPATCH(softmax_columns)(block, block, shape, shape.inner, logarithm, nullptr);
    });
  }
  if (slices.inner > 1 && slices.inner < 8 && length > 1) {
    // Too few columns to fill a vector become rows.
    const ScratchScope scope(workspace);
    auto* rows = workspace.scratch<float>(slices.outer * length * slices.inner);
    const int64_t shape[] = {slices.outer, length, slices.inner};
    const int64_t given[] = {length * slices.inner, slices.inner, 1};
    const int64_t transposed[] = {length * slices.inner, 1, length};
    StridedCopy(sizeof(float), shape, given, transposed).run(x, rows, workspace);
    softmax({slices.outer * slices.inner, length, 1}, logarithm, rows, rows, workspace);
    return StridedCopy(sizeof(float), shape, transposed, given).run(rows, y, workspace);
  }
  if (slices.inner > 1) {
    return for_column_blocks(slices, 2, workspace, [&](const ColumnBlock& block) {
      SARDONYX_DISPATCH(softmax_columns)(x + block.offset, y + block.offset, slices, block.columns, logarithm,
                                         nullptr);
    });
  }
  const auto rows = logarithm ? SARDONYX_DISPATCH(log_softmax_rows) : SARDONYX_DISPATCH(softmax_rows);
  workspace.parallel_ranges(slices.outer, length * 3 / 2 + 30, [&](int64_t begin, int64_t end) {
    rows(x + begin * length, y + begin * length, end - begin, length);
  });
}

void softmax(const Slices& slices, bool logarithm, const double* x, double* y, Workspace& workspace) {
  const int64_t group = ceil_div(1024, slices.length);
  workspace.parallel_ranges(
      slices.outer * slices.inner, 15 * slices.length, [&](int64_t begin, int64_t end, Workspace& local) {
        auto* terms = local.scratch<double>(group * slices.length);
        for (int64_t first = begin; first < end; first += group)
          softmax_group(slices, first, std::min(group, end - first), logarithm, x, y, terms, local);
      });
}

void log_sum_exp(const Slices& slices, const float* x, float* y, Workspace& workspace) {
  const auto columns = SARDONYX_DISPATCH(softmax_columns);
  if (are_short(slices, longest_short_row(true))) {
    for_transposed_blocks(slices, 2, x, nullptr, workspace,
                          [&](float* block, const Slices& shape, int64_t first) {
                            columns(block, nullptr, shape, shape.inner, true, y + first);
                          });
  } else if (slices.inner > 1) {
    for_column_blocks(slices, 2, workspace, [&](const ColumnBlock& block) {
      columns(x + block.offset, nullptr, slices, block.columns, true, y + block.slice);
    });
  } else {
    workspace.parallel_ranges(slices.outer, 2 * slices.length + 30, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        y[row] = log_sum_exp(x + row * slices.length, slices.length);
    });
  }
}

float log_sum_exp(const float* x, int64_t count) { return SARDONYX_DISPATCH(log_sum_exp)(x, count); }

}  // namespace sardonyx::kernels
#endif
