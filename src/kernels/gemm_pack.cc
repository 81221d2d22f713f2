#include "kernels/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm_pack.cc"
#include "kernels/foreach_isa.h"
#include "kernels/simd-inl.h"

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

void pack(const Matrix<float>& b, int64_t depth, int64_t columns, float* to, int64_t width) {
  // A row-major source is read a band of rows at a time, so that each of its pages is visited once.
  const int64_t band = b.column_stride == 1 ? 16 : depth;
  for (int64_t first = 0; first < depth; first += band) {
    const int64_t end = std::min(first + band, depth);
    for (int64_t panel = 0; panel < columns; panel += width) {
      for (int64_t column = panel; column < panel + width; column += kLanes) {
        float* target = to + panel * depth + (column - panel);
        int64_t k = first;
        if (column + kLanes <= columns && b.column_stride == 1) {
          for (; k < end; ++k) store(load_misaligned(address_of(b, k, column)), target + k * width);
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
  SARDONYX_DISPATCH(pack)(b, depth, columns, to, panel_width());
  return {to, depth, columns, depth * panel_width()};
}

}  // namespace sardonyx::kernels
#endif
