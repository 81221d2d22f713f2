#include "kernels/vector/distances.h"

#include "base/stop_checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector/distances.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"
#include "kernels/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// `kRows` points against all the others, two vectors of those at a time.
template <int kRows, class T>
void distance_rows(Distance kind, const T* points, const PackedPoints<T>& others, T* out) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kWidth = hn::MaxLanes(kTag);
  constexpr int64_t kPanel = PackedPoints<T>::kPanel;
  const int64_t depth = others.depth;
  for (int64_t first = 0; first < others.count; first += 2 * kWidth) {
    const T* panel = others.data + first / kPanel * kPanel * depth + first % kPanel;
    hn::Vec<hn::ScalableTag<T>> sums[kRows * 2];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows * 2; ++i) sums[i] = hn::Zero(kTag);
    for (int64_t k = 0; k < depth; ++k) {
      HWY_UNROLL(8)
      for (int i = 0; i < kRows * 2; ++i) {
        const auto difference = hn::Sub(hn::Set(kTag, points[i / 2 * depth + k]),
                                        hn::LoadU(kTag, panel + k * kPanel + i % 2 * kWidth));
        sums[i] = hn::MulAdd(difference, difference, sums[i]);
      }
    }
    const bool is_whole = first + 2 * kWidth <= others.count;
    HWY_ALIGN T tail[kRows][2 * kWidth];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows * 2; ++i) {
      T* row = is_whole ? out + i / 2 * others.count + first : tail[i / 2];
      hn::StoreU(kind == Distance::kSquared ? sums[i] : hn::Sqrt(sums[i]), kTag, row + i % 2 * kWidth);
    }
    for (int row = 0; row < kRows && !is_whole; ++row) {
      std::memcpy(out + row * others.count + first, tail[row], (others.count - first) * sizeof(T));
    }
  }
}

template <class T>
void distance_range(Distance kind, const T* points, int64_t rows, const PackedPoints<T>& others, T* out) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    distance_rows<4>(kind, points + row * others.depth, others, out + row * others.count);
  }
  for (; row < rows; ++row) {
    distance_rows<1>(kind, points + row * others.depth, others, out + row * others.count);
  }
}

void radial_basis(float gamma, float* values, int64_t count) {
  const Floats factor = splat(-gamma);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(exp(hn::Mul(factor, load(values + i))), values + i);
  if (i < count) store_first(exp(hn::Mul(factor, load_first(values + i, count - i))), values + i, count - i);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
template <class T>
void distances(Distance kind, const T* points, int64_t rows, const PackedPoints<T>& others, T* out,
               Workspace& workspace) {
  // Rows are quickest four at a time, if that leaves some for each thread.
  const int64_t unit = rows >= 4 * int64_t{workspace.threads()} ? 4 : 1;
  const int64_t row_cost = others.count * (others.depth + 4) / 8 + 10;
  workspace.parallel_ranges(ceil_div(rows, unit), unit * row_cost, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * unit;
    SARDONYX_DISPATCH(distance_range<T>)
    (kind, points + first * others.depth, std::min(end * unit, rows) - first, others,
     out + first * others.count);
  });
}

template <class T>
PackedPoints<T> PackedPoints<T>::pack(const T* points, int64_t count, int64_t depth, T* to,
                                      const Workspace& workspace) {
  StopChecks checks(workspace);
  for (int64_t point = 0; point < round_up(count, kPanel) && depth > 0; ++point) {
    checks.count(4 * depth);
    T* column = to + point / kPanel * kPanel * depth + point % kPanel;
    for (int64_t k = 0; k < depth; ++k) column[k * kPanel] = point < count ? points[point * depth + k] : 0;
  }
  return {to, count, depth};
}
template struct PackedPoints<float>;
template struct PackedPoints<double>;

template void distances(Distance, const float*, int64_t, const PackedPoints<float>&, float*, Workspace&);
template void distances(Distance, const double*, int64_t, const PackedPoints<double>&, double*, Workspace&);

void radial_basis(float gamma, float* values, int64_t count) {
  SARDONYX_DISPATCH(radial_basis)(gamma, values, count);
}

}  // namespace sardonyx::kernels
#endif
