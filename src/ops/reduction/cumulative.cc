// Running sums and products along an axis.

#include <cmath>

#include "graph/op.h"
#include "ops/kept_types.h"
#include "ops/reduction/slicing.h"

namespace sardonyx {
namespace {

constexpr auto kTypes = kFloats + kIndices + Types<uint32_t, uint64_t>{};

template <bool kMultiplies>
struct Cumulative {
  bool exclusive;
  bool reverse;
  explicit Cumulative(const Attributes& attributes)
      : exclusive(attributes.flag("exclusive")), reverse(attributes.flag("reverse")) {}

  void infer(Inference& node) const {
    node.require_type(0, kTypes);
    node.require_type(1, kIndices);
    node.set_shape(0, node.shape(0));
    normalize_axis(node.integer(1), node.rank(0));
  }

  kernels::Slices bind(const Args& args) const {
    return slices_along(args.input(0).shape(), to_int(args.input(1)));
  }

  void run(const kernels::Slices& slices, const Args& args) const {
    kernels::for_column_blocks(slices, 1, args.workspace(), [&](const kernels::ColumnBlock& block) {
      const int64_t first = block.offset + (reverse ? (slices.length - 1) * slices.inner : 0);
      dispatch_kept(kTypes, args.input(0).type(), [&]<class T>() {
        // Integers wrap around as unsigned ones do.
        using U =
            std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
        accumulate(reinterpret_cast<const U*>(args.in<T>(0)) + first,
                   reinterpret_cast<U*>(args.out<T>(0)) + first, slices.length,
                   reverse ? -slices.inner : slices.inner, block.columns);
      });
    });
  }

  template <class T>
  void accumulate(const T* x, T* y, int64_t length, int64_t step, int64_t columns) const {
    const auto join = [](T a, T b) { return kMultiplies ? a * b : a + b; };
    for (int64_t i = 0; i < columns; ++i) y[i] = exclusive ? T{kMultiplies ? 1 : 0} : x[i];
    const int64_t lag = exclusive ? step : 0;
    if (columns == 1) {
      T total = y[0];
      for (int64_t at = step; at != length * step; at += step) y[at] = total = join(total, x[at - lag]);
      return;
    }
    for (int64_t at = step; at != length * step; at += step) {
      for (int64_t i = at; i < at + columns; ++i) y[i] = join(y[i - step], x[i - lag]);
    }
  }
};

struct LogCumSumExp {
  int64_t axis;
  explicit LogCumSumExp(const Attributes& attributes) : axis(attributes.integer("axis", 0)) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    node.set_shape(0, node.shape(0));
    normalize_axis(axis, node.rank(0));
  }

  static double log_add_exp(double a, double b) {
    if (a == b) return a + std::log(2.0);  // Infinities have no difference.
    return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  }

  void run(const Args& args) const {
    const kernels::Slices slices = slices_along(args.input(0).shape(), axis);
    kernels::for_column_blocks(slices, 60, args.workspace(), [&](const kernels::ColumnBlock& block) {
      dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
        for (int64_t column = 0; column < block.columns; ++column) {
          double total = -HUGE_VAL;
          for (int64_t i = 0, at = block.offset + column; i < slices.length; ++i, at += slices.inner) {
            total = log_add_exp(total, args.in<T>(0)[at]);
            args.out<T>(0)[at] = static_cast<T>(total);
          }
        }
      });
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, CumSum, Cumulative<false>, .inputs = {2, 2});
SARDONYX_OP(onnx, CumProd, Cumulative<true>, .inputs = {2, 2});
SARDONYX_OP(onnx, LogCumSumExp, LogCumSumExp);

}  // namespace sardonyx
