#include "kernels/gemm/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/f32_packing.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

// The source may be misaligned, so it is read through memcpy alone.

HWY_INLINE const void* address_of(const Matrix<float>& b, int64_t k, int64_t j) {
  return b.data + k * b.row_stride + j * b.column_stride;
}

HWY_INLINE Floats load_misaligned(const void* from) {
  Floats vector;
  std::memcpy(static_cast<void*>(&vector), from, sizeof vector);
  return vector;
}

/// Rows `first..end` of the `kLanes` columns from `column` on, one element at a time.
void pack_elements(const Matrix<float>& b, int64_t first, int64_t end, int64_t column, int64_t columns,
                   float* to, int64_t width) {
  const int64_t count = std::min(kLanes, columns - column);
  for (int64_t k = first; k < end; ++k) {
    store(hn::Zero(kF32), to + k * width);
    for (int64_t j = 0; j < count; ++j)
      std::memcpy(to + k * width + j, address_of(b, k, column + j), sizeof(float));
  }
}

}  // namespace

/// `depth` rows, into panels that have room for `panel_depth`.
void pack(const Matrix<float>& b, int64_t depth, int64_t columns, float* to, int64_t width,
          int64_t panel_depth) {
  // A row-major source is read a band of rows at a time, so that each of its pages is visited once.
  const int64_t band = b.column_stride == 1 ? 16 : depth;
  for (int64_t first = 0; first < depth; first += band) {
    const int64_t end = std::min(first + band, depth);
    for (int64_t panel = 0; panel < columns; panel += width) {
      for (int64_t column = panel; column < panel + width; column += kLanes) {
        float* target = to + panel * panel_depth + (column - panel);
        int64_t k = first;
        if (column + kLanes <= columns && b.column_stride == 1) {
          for (; k < end; ++k) store(load_misaligned(address_of(b, k, column)), target + k * width);
        } else if (b.column_stride == 1 && b.row_stride > 0) {
          // Whole vectors are read as long as the rows below keep them inside the matrix.
          const auto inside = hn::FirstN(kF32, static_cast<size_t>(std::max<int64_t>(columns - column, 0)));
          for (; k < end && column + kLanes <= (depth - 1 - k) * b.row_stride + columns; ++k)
            store(hn::IfThenElseZero(inside, load_misaligned(address_of(b, k, column))), target + k * width);
        } else if (column + kLanes <= columns && b.row_stride == 1) {
          for (; k + kLanes <= end; k += kLanes) {
            Floats square[kLanes];
            HWY_UNROLL(16)
            for (int64_t j = 0; j < kLanes; ++j) square[j] = load_misaligned(address_of(b, k, column + j));
            transpose_square(square);
            HWY_UNROLL(16)
            for (int64_t i = 0; i < kLanes; ++i) store(square[i], target + (k + i) * width);
          }
        }
        if (k < end) pack_elements(b, k, end, column, columns, target, width);
      }
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

int64_t packed_size(int64_t depth, int64_t columns) {
  return checked_multiply(depth, round_up(columns, panel_width()));
}

PackedMatrix pack_matrix(Matrix<float> b, int64_t depth, int64_t columns, float* to) {
  SARDONYX_DISPATCH(pack)(b, depth, columns, to, panel_width(), depth);
  return {to, depth, columns, depth * panel_width()};
}

PackedMatrix pack_matrix(Matrix<float> b, int64_t depth, int64_t columns, float* to, Workspace& workspace) {
  constexpr int64_t kBriefFloats = 1 << 17;
  if (packed_size(depth, columns) <= kBriefFloats) return pack_matrix(b, depth, columns, to);
  const int64_t width = panel_width();
  workspace.parallel_ranges(
      ceil_div(columns, width), depth * width, [&](int64_t begin, int64_t end, Workspace& local) {
        const int64_t column = begin * width;
        const int64_t count = std::min(columns, end * width) - column;
        local.serial_ranges(depth, (end - begin) * width, [&](int64_t first_row, int64_t end_row) {
          const Matrix<float> part{b.data + first_row * b.row_stride + column * b.column_stride, b.row_stride,
                                   b.column_stride};
          SARDONYX_DISPATCH(pack)(part, end_row - first_row, count, to + column * depth + first_row * width,
                                  width, depth);
        });
      });
  return {to, depth, columns, depth * width};
}

}  // namespace sardonyx::kernels
#endif
