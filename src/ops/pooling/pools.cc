// Pools over a sliding window, and over whole images.

#include <cmath>
#include <limits>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/image/pool.h"
#include "ops/kept_types.h"
#include "ops/reduction/reduction.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

struct PoolPlan {
  kernels::PoolTaps taps;
  /// With channels first, each plane counts as an image of one channel.
  int64_t images;
  int64_t channels;
  /// The input's spatial sizes.
  Shape sizes;
};

class WindowedPool {
 public:
  explicit WindowedPool(const Attributes& attributes)
      : layout_(attributes),
        window_(WindowAttributes::of_pool(attributes)),
        count_padding_(attributes.flag("count_include_pad")) {
    require(!window_.kernel_shape().empty(), "the attribute {} is required", "kernel_shape");
  }

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    set_shapes(node);
  }

  PoolPlan bind(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    const Shape sizes = layout_.spatial(shape);
    const int64_t channels = layout_.channels(shape);
    return {{window_.resolve(sizes, window_.kernel_shape()), count_padding_, args.workspace()},
            layout_.channels_last ? shape[0] : shape[0] * channels,
            layout_.channels_last ? channels : 1,
            sizes};
  }

 protected:
  void set_shapes(Inference& node) const {
    node.set_shape(0, Dims(window_.kernel_shape().size() + 2));
    const Dims& input = node.shape(0);
    const Dims sizes = window_.output_sizes(layout_.spatial(input), window_.kernel_shape());
    for (const int i : {0, 1}) node.set_shape(i, layout_.shape(input[0], layout_.channels(input), sizes));
  }

  /// The plain route, for what is not tuned. Calls `body(output, divisor, for_taps)` for each output element;
  /// `for_taps(visit)` calls `visit(input)` for the elements of its window, in no set order.
  template <class Body>
  static void for_windows(const PoolPlan& plan, Workspace& workspace, const Body& body) {
    const kernels::PoolTaps& taps = plan.taps;
    const int64_t rows = std::ssize(taps.rows);
    const int64_t row_size = taps.last.output * plan.channels;
    workspace.parallel_ranges(
        plan.images * rows, 30 * row_size, [&](int64_t begin, int64_t end, Workspace& local) {
          StopChecks checks(local);
          for (int64_t item = begin, output = begin * row_size; item < end; ++item) {
            const kernels::PoolTaps::Span& row = taps.rows[item % rows];
            const int64_t image = item / rows * taps.input_size;
            for (const kernels::PoolTaps::Span& column : taps.columns) {
              for (int64_t channel = 0; channel < plan.channels; ++channel) {
                body(output++, double{row.divisor} * column.divisor, [&](const auto& visit) {
                  for (int64_t r = row.first; r < row.first + row.count; ++r) {
                    checks.count(4 * column.count);
                    const int64_t pixel = image + taps.row_starts[r] + column.first;
                    for (int64_t k = 0; k < column.count; ++k)
                      visit((pixel + k * taps.last.dilation) * plan.channels + channel);
                  }
                });
              }
            }
          }
        });
  }

  static void run_tuned(kernels::Pooling pooling, const PoolPlan& plan, const Args& args) {
    kernels::pool(pooling, plan.taps, plan.images, plan.channels, args.in<float>(0), args.out<float>(0),
                  args.workspace());
  }

  ImageLayout layout_;

 private:
  WindowAttributes window_;
  bool count_padding_;
};

class MaxPool : public WindowedPool {
 public:
  explicit MaxPool(const Attributes& attributes)
      : WindowedPool(attributes), column_major_(attributes.flag("storage_order")) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): called through its own type.
  void infer(Inference& node) const {
    node.set_type(1, ElementType::kInt64);
    node.require_type(0, kTypes);
    set_shapes(node);
  }

  void run(const PoolPlan& plan, const Args& args) const {
    auto* indices = args.optional_out<int64_t>(1);
    require(indices == nullptr || !layout_.channels_last, "indices cannot be had with {}", "channels_last");
    if (indices == nullptr && args.input(0).type() == ElementType::kFloat)
      return run_tuned(kernels::Pooling::kMax, plan, args);
    dispatch_kept(kTypes, args.input(0).type(), [&]<class T>() {
      using Limits = std::numeric_limits<T>;
      const T* x = args.in<T>(0);
      T* y = args.out<T>(0);
      for_windows(plan, args.workspace(), [&](int64_t output, double, const auto& for_taps) {
        T best = Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
        for_taps([&](int64_t i) { best = x[i] > best ? x[i] : best; });
        y[output] = best;
        if (indices == nullptr) return;
        // Without a branch, which would be taken at random. The others count as -1, the largest unsigned.
        uint64_t least = ~uint64_t{0};
        for_taps(
            [&](int64_t i) { least = std::min(least, static_cast<uint64_t>(i | -int64_t{x[i] != best})); });
        const auto found = static_cast<int64_t>(least);
        indices[output] = column_major_ && found >= 0 ? to_column_major(found, plan) : found;
      });
    });
  }

 private:
  static constexpr auto kTypes = kFloats + Types<int8_t, uint8_t>{};

  /// Reverses the order of the spatial axes in an index.
  static int64_t to_column_major(int64_t index, const PoolPlan& plan) {
    int64_t reversed = 0;
    for (size_t axis = plan.sizes.size(); axis-- > 0; index /= plan.sizes[axis]) {
      reversed = reversed * plan.sizes[axis] + index % plan.sizes[axis];
    }
    return index * plan.taps.input_size + reversed;
  }

  bool column_major_;
};

struct AveragePool : WindowedPool {
  using WindowedPool::WindowedPool;

  void run(const PoolPlan& plan, const Args& args) const {
    if (args.input(0).type() == ElementType::kFloat) return run_tuned(kernels::Pooling::kAverage, plan, args);
    const auto* x = args.in<double>(0);
    auto* y = args.out<double>(0);
    for_windows(plan, args.workspace(), [&](int64_t output, double divisor, const auto& for_taps) {
      double sum = 0;
      for_taps([&](int64_t i) { sum += x[i]; });
      y[output] = sum / divisor;
    });
  }
};

/// The p-norm of the Lp pools.
struct LpNorm {
  double p;
  explicit LpNorm(const Attributes& attributes) : p(static_cast<double>(attributes.integer("p", 2))) {
    require(p > 0, "p must be positive, but is {}", p);
  }

  double term(double x) const { return p == 2 ? x * x : p == 1 ? std::abs(x) : std::pow(std::abs(x), p); }
  double root(double sum) const { return p == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p); }
};

struct LpPool : WindowedPool {
  LpNorm norm;
  explicit LpPool(const Attributes& attributes) : WindowedPool(attributes), norm(attributes) {}

  void run(const PoolPlan& plan, const Args& args) const {
    dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
      const T* x = args.in<T>(0);
      T* y = args.out<T>(0);
      for_windows(plan, args.workspace(), [&](int64_t output, double, const auto& for_taps) {
        double sum = 0;
        for_taps([&](int64_t i) { sum += norm.term(x[i]); });
        y[output] = static_cast<T>(norm.root(sum));
      });
    });
  }
};

struct GlobalPool {
  ImageLayout layout;
  explicit GlobalPool(const Attributes& attributes) : layout(attributes) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    const Dims& input = node.shape(0);
    const Dim channels = layout.channels(input);
    node.set_shape(0, layout.shape(input[0], channels, Dims(input.size() - 2, 1)));
  }

  /// Each slice is the plane of one channel.
  kernels::Slices planes(const Shape& shape) const {
    if (layout.channels_last) return {shape[0], product(shape, 1, shape.size() - 1), shape.back()};
    return {shape[0] * shape[1], product(shape, 2, shape.size()), 1};
  }
};

template <Reducer kReducer>
struct GlobalReduction : GlobalPool {
  using GlobalPool::GlobalPool;

  Reduction bind(const Args& args) const {
    const kernels::Slices slices = planes(args.input(0).shape());
    return {{slices.outer, slices.length, slices.inner}, {false, true, false}};
  }
  void run(const Reduction& reduction, const Args& args) const {
    reduction.run<kReducer>(args.input(0), args.output(0), args.workspace());
  }
};

struct GlobalLpPool : GlobalPool {
  LpNorm norm;
  explicit GlobalLpPool(const Attributes& attributes) : GlobalPool(attributes), norm(attributes) {}

  void run(const Args& args) const {
    const kernels::Slices slices = planes(args.input(0).shape());
    kernels::for_column_blocks(slices, 4, args.workspace(), [&](const kernels::ColumnBlock& block) {
      dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
        const T* x = args.in<T>(0);
        StopChecks checks(block.workspace);
        for (int64_t column = 0; column < block.columns; ++column) {
          double sum = 0;
          for (int64_t i = 0; i < slices.length; ++i) {
            checks.count(30);
            sum += norm.term(x[block.offset + column + i * slices.inner]);
          }
          args.out<T>(0)[block.slice + column] = static_cast<T>(norm.root(sum));
        }
      });
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, MaxPool, MaxPool, .outputs = {1, 2});
SARDONYX_OP(onnx, AveragePool, AveragePool);
SARDONYX_OP(onnx, LpPool, LpPool);
SARDONYX_OP(onnx, GlobalMaxPool, GlobalReduction<Reducer::kMax>);
SARDONYX_OP(onnx, GlobalAveragePool, GlobalReduction<Reducer::kMean>);
SARDONYX_OP(onnx, GlobalLpPool, GlobalLpPool);

}  // namespace sardonyx
