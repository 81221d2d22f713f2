// Brings a small matrix into the layout that a kernel works in, and back.

#if defined(SARDONYX_KERNELS_COPY_MATRIX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_COPY_MATRIX_INL_H_
#undef SARDONYX_KERNELS_COPY_MATRIX_INL_H_
#else
#define SARDONYX_KERNELS_COPY_MATRIX_INL_H_
#endif

#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// Each matrix has a stride of 1 along its rows or along its columns. One without data holds zeros.
inline void copy_matrix(Matrix<float> from, WritableMatrix to, int64_t rows, int64_t columns) {
  if (to.column_stride != 1) {
    from = from.transposed();
    std::swap(to.row_stride, to.column_stride);
    std::swap(rows, columns);
  }
  if (from.data == nullptr || from.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      for_each_span(columns, [&](auto span) HWY_ATTR {
        span.store(from.data != nullptr ? span.load(from.data + row * from.row_stride) : splat(0),
                   to.data + row * to.row_stride);
      });
    }
    return;
  }
  const int64_t squared_rows = rows - rows % kLanes;
  const int64_t squared_columns = columns - columns % kLanes;
  for (int64_t column = 0; column < squared_columns; column += kLanes) {
    for (int64_t row = 0; row < squared_rows; row += kLanes) {
      Floats square[kLanes];
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i)
        square[i] = load(from.data + (column + i) * from.column_stride + row);
      transpose_square(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kLanes; ++i) store(square[i], to.data + (row + i) * to.row_stride + column);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < squared_rows ? squared_columns : 0; column < columns; ++column)
      to.data[row * to.row_stride + column] = from.data[column * from.column_stride + row];
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
