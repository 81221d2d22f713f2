#include "kernels/vector/normalize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/normalize.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE float rough_mean(const float* x, int64_t count, double share) {
  return static_cast<float>(
      share * sum_row(count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY { return lanes.read(x + i); }));
}

/// `center` is near the mean; the sum of the deviations makes up for its rounding. `share` is `1 / count`.
HWY_INLINE Moments moments_about(float center, const float* x, int64_t count, double share) {
  constexpr int64_t kPiece = 256 * kLanes;
  const Floats shift = splat(center);
  double deviations = 0;
  double squares = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + kPiece);
    Floats sum[4] = {splat(0), splat(0), splat(0), splat(0)};
    Floats square[4] = {splat(0), splat(0), splat(0), splat(0)};
    const auto add = [&](int k, Floats deviation) SARDONYX_LOOP_BODY {
      sum[k] = hn::Add(sum[k], deviation);
      square[k] = hn::MulAdd(deviation, deviation, square[k]);
    };
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k) add(k, hn::Sub(load(x + i + k * kLanes), shift));
    }
    for_row(i, end, [&](int64_t at, auto lanes) SARDONYX_LOOP_BODY {
      add(0, lanes.or_else(hn::Sub(lanes.read(x + at), shift), 0));
    });
    deviations += sum_of(hn::Add(hn::Add(sum[0], sum[1]), hn::Add(sum[2], sum[3])));
    squares += sum_of(hn::Add(hn::Add(square[0], square[1]), hn::Add(square[2], square[3])));
    i = end;
  }
  const double offset = deviations * share;
  const double variance = squares * share - offset * offset;
  return {center + offset, variance < 0 ? 0 : variance};
}

HWY_INLINE double sum_of_squares(const float* x, int64_t count) {
  return sum_row(count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    const Floats value = lanes.read(x + i);
    return hn::Mul(value, value);
  });
}

HWY_INLINE void normalize_row(const Normalization<float>& how, const Moments& moments, const float* x,
                              float* y, int64_t length) {
  const float factor = 1 / std::sqrt(static_cast<float>(moments.variance) + how.epsilon);
  const auto center = static_cast<float>(moments.mean);
  const float rest = center == moments.mean ? 0 : static_cast<float>(center - moments.mean) * factor;
  const float* scale = how.scale;
  const float* bias = how.bias;
  const auto standard = [&](Floats value) SARDONYX_LOOP_BODY {
    return hn::MulAdd(hn::Sub(value, splat(center)), splat(factor), splat(rest));
  };
  if (bias != nullptr) {
    for_row(0, length, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::MulAdd(standard(lanes.read(x + i)), lanes.read(scale + i), lanes.read(bias + i)),
                  y + i);
    });
  } else {
    for_row(0, length, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      lanes.write(hn::Mul(standard(lanes.read(x + i)), lanes.read(scale + i)), y + i);
    });
  }
}

/// Sets `means` to the mean of `term(value, column)` down each column, a few rows at a time in registers.
template <class Term>
HWY_INLINE void column_means(const float* x, const Slices& slices, int64_t columns, float* means,
                             const Term& term) {
  constexpr int64_t kRows = 8;
  HWY_ALIGN float lost[ColumnBlock::kMostColumns];
  const int64_t stride = slices.inner;
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(splat(0), means + i);
    store(splat(0), lost + i);
  }
  for (int64_t row = 0; row < slices.length; row += kRows) {
    const int64_t rows = std::min(kRows, slices.length - row);
    const float* from = x + row * stride;
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      Floats sum = term(lanes.read(from + i), i);
      for (int64_t r = 1; r < rows; ++r) sum = hn::Add(sum, term(lanes.read(from + r * stride + i), i));
      add_compensated(sum, means + i, lost + i);
    });
  }
  const Floats count = splat(static_cast<float>(slices.length));
  for (int64_t i = 0; i < columns; i += kLanes) store(hn::Div(load(means + i), count), means + i);
}

}  // namespace

Moments moments_of(const float* x, int64_t count) {
  const double share = 1 / static_cast<double>(count);
  return moments_about(rough_mean(x, count, share), x, count, share);
}

void rescale(const float* x, float* y, int64_t count, float mean, float factor, float bias) {
  for_row(0, count, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    lanes.write(hn::MulAdd(hn::Sub(lanes.read(x + i), splat(mean)), splat(factor), splat(bias)), y + i);
  });
}

void rescale_columns(const float* x, float* y, int64_t rows, int64_t columns, const float* means,
                     const float* factors, const float* biases) {
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns) {
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats deviation = hn::Sub(lanes.read(x + i), lanes.read(means + i));
      lanes.write(hn::MulAdd(deviation, lanes.read(factors + i), lanes.read(biases + i)), y + i);
    });
  }
}

void normalize_rows(const Normalization<float>& how, const float* x, float* y, int64_t rows, int64_t length,
                    Moments* moments) {
  // Short rows go through each pass in groups, so that one row's latency is hidden by the next.
  constexpr int64_t kMostRows = 8;
  const int64_t group = std::clamp<int64_t>(2048 / length, 1, kMostRows);
  const double share = 1 / static_cast<double>(length);
  Moments own[kMostRows];
  float centers[kMostRows];
  for (int64_t first = 0; first < rows; first += group, x += group * length, y += group * length) {
    const int64_t count = std::min(group, rows - first);
    Moments* found = moments != nullptr ? moments + first : own;
    if (how.centered) {
      for (int64_t r = 0; r < count; ++r) centers[r] = rough_mean(x + r * length, length, share);
      for (int64_t r = 0; r < count; ++r) found[r] = moments_about(centers[r], x + r * length, length, share);
    } else {
      for (int64_t r = 0; r < count; ++r) found[r] = {0, share * sum_of_squares(x + r * length, length)};
    }
    for (int64_t r = 0; r < count; ++r) normalize_row(how, found[r], x + r * length, y + r * length, length);
  }
}

void normalize_block(const Normalization<float>& how, bool per_column, const Slices& slices, int64_t columns,
                     const float* x, float* y) {
  HWY_ALIGN float means[ColumnBlock::kMostColumns] = {};
  HWY_ALIGN float factors[ColumnBlock::kMostColumns];
  if (how.centered)
    column_means(x, slices, columns, means, [](Floats value, int64_t) SARDONYX_LOOP_BODY { return value; });
  column_means(x, slices, columns, factors, [&](Floats value, int64_t i) SARDONYX_LOOP_BODY {
    const Floats deviation = hn::Sub(value, load(means + i));
    return hn::Mul(deviation, deviation);
  });
  HWY_ALIGN float biases[ColumnBlock::kMostColumns] = {};
  for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
    const Floats scale = per_column ? lanes.read(how.scale + i) : splat(1);
    store(hn::Div(scale, hn::Sqrt(hn::Add(load(factors + i), splat(how.epsilon)))), factors + i);
    if (per_column && how.bias != nullptr) store(lanes.read(how.bias + i), biases + i);
  });
  for (int64_t row = 0; row < slices.length; ++row, x += slices.inner, y += slices.inner) {
    if (per_column) {
      rescale_columns(x, y, 1, columns, means, factors, biases);
      continue;
    }
    const Floats scale = splat(how.scale[row]);
    const Floats bias = splat(how.bias != nullptr ? how.bias[row] : 0);
    for_row(0, columns, [&](int64_t i, auto lanes) SARDONYX_LOOP_BODY {
      const Floats standard = hn::Mul(hn::Sub(lanes.read(x + i), load(means + i)), load(factors + i));
      lanes.write(hn::MulAdd(standard, scale, bias), y + i);
    });
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

template <>
Moments moments_of(const float* x, int64_t count) {
  return SARDONYX_DISPATCH(moments_of)(x, count);
}

template <>
Moments moments_of(const double* x, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i];
  const double mean = sum / static_cast<double>(count);
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return {mean, squares / static_cast<double>(count)};
}

template <>
void rescale(const float* x, float* y, int64_t count, double mean, double factor, double bias) {
  const auto center = static_cast<float>(mean);
  if (center != mean) bias += (center - mean) * factor;
  SARDONYX_DISPATCH(rescale)(x, y, count, center, static_cast<float>(factor), static_cast<float>(bias));
}

template <>
void rescale(const double* x, double* y, int64_t count, double mean, double factor, double bias) {
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * factor + bias;
}

template <>
void rescale_columns(const float* x, float* y, int64_t rows, int64_t columns, const float* means,
                     const float* factors, const float* biases) {
  SARDONYX_DISPATCH(rescale_columns)(x, y, rows, columns, means, factors, biases);
}

template <>
void rescale_columns(const double* x, double* y, int64_t rows, int64_t columns, const double* means,
                     const double* factors, const double* biases) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) *y++ = (*x++ - means[i]) * factors[i] + biases[i];
  }
}

template <>
void normalize_rows(const Normalization<float>& how, const float* x, float* y, int64_t rows, int64_t length,
                    Moments* moments) {
  SARDONYX_DISPATCH(normalize_rows)(how, x, y, rows, length, moments);
}

template <>
void normalize_rows(const Normalization<double>& how, const double* x, double* y, int64_t rows,
                    int64_t length, Moments* moments) {
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    Moments found = moments_of(x, length);
    if (!how.centered) found = {0, found.variance + found.mean * found.mean};
    if (moments != nullptr) moments[row] = found;
    const double factor = 1 / std::sqrt(found.variance + how.epsilon);
    for (int64_t i = 0; i < length; ++i) {
      y[i] = (x[i] - found.mean) * factor * how.scale[i] + (how.bias != nullptr ? how.bias[i] : 0);
    }
  }
}

void normalize_columns(const Normalization<float>& how, bool per_column, const Slices& slices, const float* x,
                       float* y, Workspace& workspace) {
  for_column_blocks(slices, 1, workspace, [&](const ColumnBlock& block) {
    Normalization<float> part = how;
    if (per_column) {
      part.scale += block.slice % slices.inner;
      if (part.bias != nullptr) part.bias += block.slice % slices.inner;
    }
    SARDONYX_DISPATCH(normalize_block)(part, per_column, slices, block.columns, x + block.offset,
                                       y + block.offset);
  });
}

}  // namespace sardonyx::kernels
#endif
