#include <algorithm>
#include <cmath>
#include <utility>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/gemm/matrix_vector.h"

namespace sardonyx {
namespace {

template <class T>
void add_multiple(T factor, const T* from, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr int64_t kWorthACall = 16;
    if (count >= kWorthACall) return kernels::blend_row(1, factor, from, to, count);
  }
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// By Gauss-Jordan elimination with partial pivoting. A singular matrix gives infinities and NaN.
template <class T>
void invert_in_place(T* matrix, int64_t n, int64_t* pivots, StopChecks& checks) {
  for (int64_t k = 0; k < n; ++k) {
    int64_t& pivot = pivots[k] = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(matrix[i * n + k]) > std::abs(matrix[pivot * n + k])) pivot = i;
    }
    T* top = matrix + k * n;
    if (pivot != k) std::swap_ranges(top, top + n, matrix + pivot * n);
    // Column k is about to become the identity's, so the inverse's takes its place.
    const T divisor = std::exchange(top[k], 1);
    for (int64_t j = 0; j < n; ++j) top[j] /= divisor;
    for (T* row = matrix; row < matrix + n * n; row += n) {
      checks.count(n);
      if (row != top) add_multiple(-std::exchange(row[k], 0), top, row, n);
    }
  }
  for (T* row = matrix; row < matrix + n * n; row += n) {
    for (int64_t k = n - 1; k >= 0; --k) std::swap(row[k], row[pivots[k]]);
  }
}

struct Inverse {
  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    const Dims& shape = node.shape(0);
    require(shape.size() >= 2 && !differ(shape.back(), shape.end()[-2]),
            "only square matrices have inverses, but the shape is {}", shape);
    node.set_shape(0, shape);
  }

  void run(const Args& args) const {
    const int64_t n = args.input(0).shape().back();
    const auto invert = [&](int64_t begin, int64_t end, Workspace& local) {
      auto* pivots = local.scratch<int64_t>(n);
      StopChecks checks(local);
      dispatch(kFloats, args.input(0).type(), [&]<class T>() {
        for (int64_t first = begin * n * n; first < end * n * n; first += n * n) {
          std::copy_n(args.in<T>(0) + first, n * n, args.out<T>(0) + first);
          invert_in_place(args.out<T>(0) + first, n, pivots, checks);
        }
      });
    };
    args.workspace().parallel_ranges(args.input(0).size() / (n * n), n * n * (n / 4 + 8), invert);
  }
};

}  // namespace

SARDONYX_OP(microsoft, Inverse, Inverse);

}  // namespace sardonyx
