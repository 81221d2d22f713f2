// ArgMax, ArgMin and Hardmax.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/op.h"
#include "kernels/vector/reduce.h"
#include "ops/kept_types.h"
#include "ops/reduction/axes.h"
#include "ops/reduction/slicing.h"

namespace sardonyx {
namespace {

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

SARDONYX_OP(onnx, ArgMax, ArgExtreme<true>);
SARDONYX_OP(onnx, ArgMin, ArgExtreme<false>);
SARDONYX_OP(onnx, Hardmax, Hardmax);

}  // namespace sardonyx
