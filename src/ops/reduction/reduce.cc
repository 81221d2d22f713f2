// The Reduce operators, and ArgMax, ArgMin and Hardmax.

#include "kernels/vector/reduce.h"

#include <cmath>
#include <cstring>

#include "graph/op.h"
#include "ops/kept_types.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/slicing.h"

namespace sardonyx {
namespace {

Dims reduced_shape(const Dims& input, const std::vector<bool>& reduced, bool keep_dims) {
  Dims shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? Dim(1) : input[axis]);
  }
  return shape;
}

/// As in PyTorch, a scalar may be reduced along axis 0 or -1.
std::vector<bool> named_axes(const Shape& axes, size_t rank) {
  std::vector<bool> named(std::max<size_t>(rank, 1));
  for (const int64_t axis : axes)
    named[normalize_axis(axis, axis == 0 || axis == -1 ? named.size() : rank)] = true;
  named.resize(rank);
  return named;
}

class Reduce {
 public:
  Reduce(const Attributes& attributes, Reducer reducer)
      : reducer_(reducer),
        keep_dims_(attributes.flag("keepdims", true)),
        empty_means_none_(attributes.flag("noop_with_empty_axes")) {}

  void infer(Inference& node) const {
    constexpr auto kWide = kFloats + kIndices + Types<uint32_t, uint64_t>{};
    if (reducer_ == Reducer::kMax || reducer_ == Reducer::kMin) {
      node.require_type(0, kWide + Types<int8_t, uint8_t, bool>{});
    } else {
      node.require_type(0, kWide);
    }
    if (!node.has_input(1) && !keep_dims_ && !empty_means_none_) node.set_shape(0, {});
    const Dims& input = node.shape(0);
    if (keep_dims_) node.set_shape(0, Dims(input.size()));
    if (node.has_input(1)) node.require_type(1, kIndices);
    const Shape axes = node.has_input(1) ? node.ints(1) : Shape{};
    node.set_shape(0, reduced_shape(input, mask(axes, input.size()), keep_dims_));
    // Exporters count a tensor's elements as the product of its shape.
    const std::optional<Dims>& content = node.input(0).content;
    if (reducer_ == Reducer::kProduct && content && (!axes.empty() || !empty_means_none_) &&
        node.type(0) == ElementType::kInt64 && !all_numbers(*content) && node.output(0).can_track_content()) {
      node.output(0).content = Dims{product(*content)};
    }
  }

  Reduction bind(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    return {shape, mask(args.has_input(1) ? to_ints(args.input(1)) : Shape{}, shape.size())};
  }

 private:
  std::vector<bool> mask(const Shape& axes, size_t rank) const {
    return axes.empty() ? std::vector<bool>(rank, !empty_means_none_) : named_axes(axes, rank);
  }

  Reducer reducer_;
  bool keep_dims_;
  bool empty_means_none_;
};

template <Reducer kReducer>
struct ReduceBy : Reduce {
  explicit ReduceBy(const Attributes& attributes) : Reduce(attributes, kReducer) {}

  void run(const Reduction& reduction, const Args& args) const {
    reduction.run<kReducer>(args.input(0), args.output(0), args.workspace());
  }
};

template <class T>
int64_t find_extreme(kernels::Extreme extreme, const T* x, int64_t length, int64_t stride) {
  // Negating, or inverting the bits, turns the order around. Without branches, no choice is mispredicted.
  const T turn = extreme.largest ? T{std::is_floating_point_v<T>} : static_cast<T>(-1);
  const auto key = [&](int64_t i) {
    if constexpr (std::is_floating_point_v<T>) {
      return x[i * stride] * turn;
    } else {
      return static_cast<T>(x[i * stride] ^ turn);
    }
  };
  const int64_t step = extreme.last ? -1 : 1;
  int64_t found = extreme.last ? length - 1 : 0;
  T best = key(found);
  for (int64_t i = found, end = found + step * length; i != end; i += step) {
    const T value = key(i);
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(value)) return i;
    }
    found ^= (found ^ i) & -static_cast<int64_t>(value > best);
    best = std::max(best, value);
  }
  return found;
}

void find_extremes(kernels::Extreme extreme, const kernels::Slices& slices, const Tensor& x,
                   int64_t* positions, Workspace& workspace) {
  if (x.type() == ElementType::kFloat && (slices.inner == 1 || slices.length < (1 << 24))) {
    return kernels::find_extremes(extreme, slices, x.data<float>(), positions, workspace);
  }
  workspace.parallel_ranges(
      slices.outer * slices.inner, 3 * slices.length + 10, [&](int64_t begin, int64_t end) {
        dispatch_kept(kNumbers, x.type(), [&]<class T>() {
          const T* block = x.data<T>() + begin / slices.inner * slices.length * slices.inner;
          for (int64_t slice = begin, column = begin % slices.inner; slice < end; ++slice) {
            positions[slice] = find_extreme(extreme, block + column, slices.length, slices.inner);
            if (++column < slices.inner) continue;
            block += slices.length * slices.inner;
            column = 0;
          }
        });
      });
}

template <bool kLargest>
struct ArgExtreme {
  int64_t axis;
  bool keep_dims;
  bool last;

  explicit ArgExtreme(const Attributes& attributes)
      : axis(attributes.integer("axis", 0)),
        keep_dims(attributes.flag("keepdims", true)),
        last(attributes.flag("select_last_index")) {}

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kInt64);
    node.require_type(0, kNumbers);
    node.set_shape(0, reduced_shape(node.shape(0), named_axes({axis}, node.rank(0)), keep_dims));
  }

  void run(const Args& args) const {
    const kernels::Slices slices = slices_along(args.input(0).shape(), axis);
    require(slices.length > 0, "axis {} is empty, so it has no {} element", axis,
            kLargest ? "largest" : "smallest");
    find_extremes({kLargest, last}, slices, args.input(0), args.out<int64_t>(0), args.workspace());
  }
};

struct Hardmax : SoftmaxLike {
  using SoftmaxLike::SoftmaxLike;

  void run(const Args& args) const {
    const kernels::Slices slices = SoftmaxLike::slices(args.input(0).shape());
    auto* positions = args.workspace().scratch<int64_t>(slices.outer * slices.inner);
    find_extremes({}, slices, args.input(0), positions, args.workspace());
    Tensor& y = args.output(0);
    std::memset(y.raw_data(), 0, y.byte_size());
    dispatch(kFloats, y.type(), [&]<class T>() {
      for (int64_t outer = 0; outer < slices.outer; ++outer) {
        T* first = y.data<T>() + outer * slices.length * slices.inner;
        for (int64_t i = 0; i < slices.inner; ++i) first[*positions++ * slices.inner + i] = 1;
      }
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, ReduceSum, ReduceBy<Reducer::kSum>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceMean, ReduceBy<Reducer::kMean>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceL1, ReduceBy<Reducer::kL1>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceL2, ReduceBy<Reducer::kL2>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceSumSquare, ReduceBy<Reducer::kSumSquare>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceLogSum, ReduceBy<Reducer::kLogSum>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceLogSumExp, ReduceBy<Reducer::kLogSumExp>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceProd, ReduceBy<Reducer::kProduct>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceMax, ReduceBy<Reducer::kMax>, .inputs = {1, 2});
SARDONYX_OP(onnx, ReduceMin, ReduceBy<Reducer::kMin>, .inputs = {1, 2});
SARDONYX_OP(onnx, ArgMax, ArgExtreme<true>);
SARDONYX_OP(onnx, ArgMin, ArgExtreme<false>);
SARDONYX_OP(onnx, Hardmax, Hardmax);

}  // namespace sardonyx
