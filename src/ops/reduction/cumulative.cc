// Running sums and products along an axis.

#include <cmath>

#include "graph/op.h"
#include "kernels/simd/plain_loops.h"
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
    dispatch_kept(kTypes, args.input(0).type(), [&]<class T>() { accumulate<Unsigned<T>>(slices, args); });
  }

  template <class T>
  static T join(T a, T b) {
    return kMultiplies ? a * b : a + b;
  }

  template <class T>
  void accumulate(const kernels::Slices& slices, const Args& args) const {
    const int64_t length = slices.length;
    const int64_t step = reverse ? -slices.inner : slices.inner;
    const int64_t lag = exclusive ? step : 0;
    const int64_t first = reverse ? (length - 1) * slices.inner : 0;
    const T* inputs = static_cast<const T*>(args.input(0).raw_data()) + first;
    T* outputs = static_cast<T*>(args.output(0).raw_data()) + first;
    const auto start = [this](T value) { return exclusive ? T{kMultiplies ? 1 : 0} : value; };
    // Too few columns to fill a vector go one by one, with the total in a register.
    if (const int64_t inner = slices.inner; inner < 8) {
      return args.workspace().parallel_ranges(
          slices.outer, 2 * length * inner, [=](int64_t begin, int64_t end) {
            for (int64_t block = begin * length * inner; block < end * length * inner;
                 block += length * inner) {
              for (int64_t top = block; top < block + inner; ++top) {
                T total = outputs[top] = start(inputs[top]);
                for (int64_t at = top + step; at != top + length * step; at += step)
                  outputs[at] = total = join(total, inputs[at - lag]);
              }
            }
          });
    }
    kernels::for_column_blocks(slices, 0.5, args.workspace(), [=](const kernels::ColumnBlock& block) {
      std::transform(inputs + block.offset, inputs + block.offset + block.columns, outputs + block.offset,
                     start);
      for (int64_t at = block.offset + step; at != block.offset + length * step; at += step) {
        const T* x = inputs + at - lag;
        const T* before = outputs + at - step;
        T* y = outputs + at;
        kernels::for_independent<8>(block.columns, [=](int64_t i) { y[i] = join(before[i], x[i]); });
      }
    });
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
