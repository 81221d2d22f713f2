#include <algorithm>
#include <cmath>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/simd/plain_loops.h"
#include "ops/kept_types.h"

namespace sardonyx {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double determinant(double* matrix, int64_t n, StopChecks& checks) {
  // The exponent is kept apart, so that the product of the pivots cannot overflow on its way.
  double fraction = 1;
  int exponent = 0;
  for (int64_t k = 0; k < n; ++k) {
    double* top = matrix + k * n;
    double* pivot = top;
    for (double* row = top + n; row < matrix + n * n; row += n) {
      if (std::abs(row[k]) > std::abs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + n, pivot);
      fraction = -fraction;
    }
    int shift = 0;
    fraction = std::frexp(fraction * top[k], &shift);
    exponent += shift;
    if (top[k] == 0) continue;
    for (double* row = top + n; row < matrix + n * n; row += n) {
      checks.count(n - k);
      const double factor = row[k] / top[k];
      kernels::for_independent<4>(n - k - 1, [factor, to = row + k + 1, from = top + k + 1](int64_t j) {
        to[j] -= factor * from[j];
      });
    }
  }
  return std::ldexp(fraction, exponent);
}

struct Det {
  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    const Dims& shape = node.shape(0);
    require(shape.size() >= 2 && !differ(shape.back(), shape[shape.size() - 2]),
            "the input must hold square matrices, but has the shape {}", shape);
    node.set_shape(0, Dims(shape.begin(), shape.end() - 2));
  }

  void run(const Args& args) const {
    const int64_t n = args.input(0).shape().back();
    const auto solve = [&](int64_t begin, int64_t end, Workspace& local) {
      auto* matrix = local.scratch<double>(n * n);
      StopChecks checks(local);
      dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) {
          for (int64_t row = 0; row < n; ++row) {
            checks.count(2 * n);
            std::copy_n(args.in<T>(0) + (i * n + row) * n, n, matrix + row * n);
          }
          args.out<T>(0)[i] = static_cast<T>(determinant(matrix, n, checks));
        }
      });
    };
    args.workspace().parallel_ranges(args.output(0).size(), n * n * (n + 4), solve);
  }
};

}  // namespace

SARDONYX_OP(onnx, Det, Det);

}  // namespace sardonyx
