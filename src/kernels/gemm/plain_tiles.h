#pragma once

// Tiles that read both operands where they lie. They serve floats where packing would cost more than the
// product, and every product of doubles and integers.

#include "kernels/gemm/gemm.h"

namespace sardonyx::kernels {

/// `c = a * b`, whatever the type. Strides are in bytes.
struct PlainProduct {
  ProductSize size;
  Matrix<std::byte> a;
  Matrix<std::byte> b;
  std::byte* c;
  int64_t c_row_stride;
  int64_t c_column_stride;

  PlainProduct transposed() const {
    return {{size.columns, size.rows, size.depth},
            b.transposed(),
            a.transposed(),
            c,
            c_column_stride,
            c_row_stride};
  }

  /// The part of this size from that row, column and depth on.
  PlainProduct part(ProductSize first, ProductSize extent) const {
    PlainProduct part = *this;
    part.size = extent;
    part.a.data += first.rows * a.row_stride + first.depth * a.column_stride;
    part.b.data += first.depth * b.row_stride + first.columns * b.column_stride;
    part.c += first.rows * c_row_stride + first.columns * c_column_stride;
    return part;
  }
};

struct PlainTiles {
  int64_t element_bytes;
  int64_t lanes;
  /// The rows of `b` and `c` are contiguous, and whole panels of two vectors. It may add to `c`.
  void (*along_rows)(const PlainProduct& product, bool adds);
  /// The rows of `a` and the columns of `b` are contiguous, and at least a vector long.
  void (*along_depth)(const PlainProduct& product);
};

/// `T` is float, double, uint32_t or uint64_t.
template <class T>
const PlainTiles& plain_tiles();

}  // namespace sardonyx::kernels
