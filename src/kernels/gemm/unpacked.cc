// Products of matrices that were not packed in advance.

#include <algorithm>
#include <type_traits>

#include "base/stop_checks.h"
#include "kernels/gemm/gemm.h"
#include "kernels/vector/strided_copy.h"

namespace sardonyx::kernels {
namespace {

template <class T>
void multiply_plainly(ProductSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride,
                      Workspace& workspace) {
  // Signed sums are formed unsigned, where they wrap.
  using Sum =
      typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  workspace.parallel_ranges(
      size.rows, size.columns * size.depth, [&](int64_t begin, int64_t end, Workspace& local) {
        StopChecks checks(local);
        for (int64_t i = begin; i < end; ++i) {
          T* row = c + i * c_stride;
          std::fill_n(row, size.columns, T{0});
          for (int64_t k = 0; k < size.depth; ++k) {
            checks.count(size.columns + 4);
            const auto factor = static_cast<Sum>(a.data[i * a.row_stride + k * a.column_stride]);
            const T* terms = b.data + k * b.row_stride;
            for (int64_t j = 0; j < size.columns; ++j) {
              row[j] = static_cast<T>(static_cast<Sum>(row[j]) +
                                      factor * static_cast<Sum>(terms[j * b.column_stride]));
            }
          }
        }
      });
}

void multiply_floats(ProductSize size, Matrix<float> a, Matrix<float> b, float* c, int64_t c_stride,
                     Workspace& workspace) {
  const ScratchScope scope(workspace);
  if (a.column_stride != 1 && size.depth > 1) {
    auto* rows = workspace.scratch<float>(size.rows * size.depth);
    StridedCopy(sizeof(float), {{size.rows, size.depth}}, {{a.row_stride, a.column_stride}},
                {{size.depth, 1}})
        .run(a.data, rows, workspace);
    a = {rows, size.depth};
  }
  const auto pack = [&](int64_t first, int64_t count, Workspace& local) {
    return pack_matrix({b.data + first * b.column_stride, b.row_stride, b.column_stride}, size.depth, count,
                       local.scratch<float>(packed_size(size.depth, count)), local);
  };
  constexpr int64_t kGroupFloats = 48 << 10;
  const int64_t group = round_up(kGroupFloats / std::max<int64_t>(size.depth, 1) + 1, 4 * panel_width());
  gemm_packing(size, a.data, a.row_stride, group, pack, {c, c_stride}, workspace);
}

}  // namespace

template <class T>
void multiply(ProductSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, Workspace& workspace) {
  if constexpr (std::is_same_v<T, float>) {
    multiply_floats(size, a, b, c, c_stride, workspace);
  } else {
    multiply_plainly(size, a, b, c, c_stride, workspace);
  }
}

template void multiply(ProductSize, Matrix<float>, Matrix<float>, float*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<double>, Matrix<double>, double*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<int32_t>, Matrix<int32_t>, int32_t*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<int64_t>, Matrix<int64_t>, int64_t*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<uint32_t>, Matrix<uint32_t>, uint32_t*, int64_t, Workspace&);
template void multiply(ProductSize, Matrix<uint64_t>, Matrix<uint64_t>, uint64_t*, int64_t, Workspace&);

}  // namespace sardonyx::kernels
