#include "kernels/gemm/matrix_vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/matrix_vector.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// The dot products of a row for each lane.
HWY_INLINE Floats dot_lanes(const float* rows, int64_t stride, const float* vector, int64_t size) {
  Floats sums[kLanes];
  HWY_UNROLL(16)
  for (Floats& sum : sums) sum = splat(0);
  for_each_span(size, [&](auto span) HWY_ATTR {
    const Floats x = span.load(vector);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLanes; ++i) sums[i] = hn::MulAdd(span.load(rows + i * stride), x, sums[i]);
  });
  transpose_square(sums);
  HWY_UNROLL(16)
  for (int64_t i = 1; i < kLanes; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return sums[0];
}

/// Covers columns from `column` on, as long as `kVectors` more fit, and returns the next column.
template <int kVectors>
HWY_INLINE int64_t add_weighted_columns(const StridedRows& rows, const float* weights, float* out,
                                        int64_t column) {
  for (; column + kVectors * kLanes <= rows.size; column += kVectors * kLanes) {
    Floats sums[kVectors];
    HWY_UNROLL(8)
    for (int i = 0; i < kVectors; ++i) sums[i] = load(out + column + i * kLanes);
    for (int64_t row = 0; row < rows.count; ++row) {
      const float* from = rows.data + row * rows.stride + column;
      const Floats weight = splat(weights[row]);
      HWY_UNROLL(8)
      for (int i = 0; i < kVectors; ++i) sums[i] = hn::MulAdd(load(from + i * kLanes), weight, sums[i]);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kVectors; ++i) store(sums[i], out + column + i * kLanes);
  }
  return column;
}

}  // namespace

void dot_rows(const StridedRows& rows, const float* vector, float* out) {
  int64_t row = 0;
  for (; row + kLanes <= rows.count; row += kLanes) {
    store(dot_lanes(rows.data + row * rows.stride, rows.stride, vector, rows.size), out + row);
  }
  for (; row < rows.count; ++row) {
    Floats sum = splat(0);
    for_each_span(rows.size, [&](auto span) HWY_ATTR {
      sum = hn::MulAdd(span.load(rows.data + row * rows.stride), span.load(vector), sum);
    });
    out[row] = sum_of(sum);
  }
}

void add_weighted_rows(const StridedRows& rows, const float* weights, float* out) {
  int64_t column = add_weighted_columns<8>(rows, weights, out, 0);
  column = add_weighted_columns<4>(rows, weights, out, column);
  column = add_weighted_columns<2>(rows, weights, out, column);
  for_each_span(rows.size - column, [&](auto span) HWY_ATTR {
    Floats sum = span.load(out + column);
    for (int64_t row = 0; row < rows.count; ++row) {
      sum = hn::MulAdd(span.load(rows.data + row * rows.stride + column), splat(weights[row]), sum);
    }
    span.store(sum, out + column);
  });
}

void blend_row(float keep, float weight, const float* vector, float* row, int64_t size) {
  for_each_span(size, [&](auto span) HWY_ATTR {
    span.store(hn::MulAdd(splat(weight), span.load(vector), hn::Mul(splat(keep), span.load(row))), row);
  });
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void dot_rows(const StridedRows& rows, const float* vector, float* out) {
  SARDONYX_DISPATCH(dot_rows)(rows, vector, out);
}

void add_weighted_rows(const StridedRows& rows, const float* weights, float* out) {
  SARDONYX_DISPATCH(add_weighted_rows)(rows, weights, out);
}

void blend_row(float keep, float weight, const float* vector, float* row, int64_t size) {
  SARDONYX_DISPATCH(blend_row)(keep, weight, vector, row, size);
}

}  // namespace sardonyx::kernels
#endif
