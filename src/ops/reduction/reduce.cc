// The Reduce operators.

#include "graph/op.h"
#include "ops/reduction/axes.h"
#include "ops/reduction/reduction.h"

namespace sardonyx {
namespace {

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

}  // namespace sardonyx
