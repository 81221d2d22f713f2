#pragma once

// Float matrix products, and what the other kinds share with them. Results do not depend on the thread count.

#include <span>

#include "base/workspace.h"
#include "kernels/vector/activation.h"

namespace sardonyx::kernels {

/// Element `(i, j)` is `data[i * row_stride + j * column_stride]`.
template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// Columns in one panel of a `PackedMatrix`.
int64_t panel_width();

/// The right-hand side of a product, laid out for the active instruction set: panel after panel, each `depth`
/// rows of `panel_width()` floats, the last one padded with zeros.
struct PackedMatrix {
  const float* data = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t panel_stride = 0;

  /// `first` is a multiple of `panel_width()`.
  PackedMatrix column_range(int64_t first, int64_t count) const {
    return {data + first / panel_width() * panel_stride, depth, count, panel_stride};
  }
  PackedMatrix depth_range(int64_t first, int64_t count) const {
    return {data + first * panel_width(), count, columns, panel_stride};
  }
};

void read_column(const PackedMatrix& b, int64_t column, float* to);

/// Floats that `pack_matrix` writes.
int64_t packed_size(int64_t depth, int64_t columns);

/// `b.data` may be misaligned; `to` is aligned to a cache line.
PackedMatrix pack_matrix(Matrix<float> b, int64_t depth, int64_t columns, float* to);
/// The same, but a large matrix is shared among the threads, and can be stopped.
PackedMatrix pack_matrix(Matrix<float> b, int64_t depth, int64_t columns, float* to, Workspace& workspace);

/// What is done to the product before it leaves the cache: `activation(product + bias + residual)`.
struct Epilogue {
  /// One for each column.
  const float* bias = nullptr;
  /// Laid out like the result, which it may be: that accumulates.
  const float* residual = nullptr;
  Activation activation = {};
};

struct FloatOutput {
  float* c = nullptr;
  int64_t stride = 0;
  Epilogue epilogue = {};

  /// The part from this corner on.
  FloatOutput at(int64_t row, int64_t column) const {
    const int64_t offset = row * stride + column;
    return {c + offset,
            stride,
            {epilogue.bias != nullptr ? epilogue.bias + column : nullptr,
             epilogue.residual != nullptr ? epilogue.residual + offset : nullptr, epilogue.activation}};
  }
};

/// `c = a * b`, where `a` has `rows` rows of `b.depth` floats. Inside a task, pass its local workspace.
void gemm(int64_t rows, const float* a, int64_t a_stride, const PackedMatrix& b, float* c, int64_t c_stride,
          const Epilogue& epilogue, Workspace& workspace);

/// A convolution's rows. Each is gathered from equally long segments, which lie at the same offsets from
/// every row's start.
struct GatheredRows {
  int64_t count;
  /// Writes the starts of `count` rows from `first` on.
  FunctionRef<void(int64_t first, int64_t count, const float** starts)> locate;
  std::span<const int64_t> segment_offsets;
};

/// The segments' lengths add up to `b.depth`.
void gemm(const GatheredRows& a, const PackedMatrix& b, float* c, int64_t c_stride, const Epilogue& epilogue,
          Workspace& workspace);

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// Packs some columns of a right-hand side into scratch memory. `first` is a multiple of `panel_width()`.
using ColumnPacker = FunctionRef<PackedMatrix(int64_t first, int64_t count, Workspace& local)>;

/// Packs a `group` of columns, in whole panels, just before their use, so that they are still in the cache.
void gemm_packing(ProductSize size, const float* a, int64_t a_stride, int64_t group, const ColumnPacker& pack,
                  const FloatOutput& output, Workspace& workspace);

/// `c = a * b` for operands that are not packed, with any strides. `T` is float, double, uint32_t or
/// uint64_t. Integers wrap around, so signed ones can be multiplied as unsigned.
template <class T>
void multiply(ProductSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, Workspace& workspace);

}  // namespace sardonyx::kernels
