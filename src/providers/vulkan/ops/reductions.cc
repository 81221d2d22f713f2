// Operators that fold the slices along some axes, or run along them.

#include "ops/matrix/contraction.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/slicing.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/slices.h"

namespace sardonyx::vulkan {
namespace {

using namespace code;

/// As the parameters of shaders/reduce.comp.
struct Fold {
  int fold;
  int term = kIdentity;
  float divisor = 1;
  bool takes_last = false;
};

DeviceTensor folded(const Step& step, const Fold& how, const DeviceTensor& x, const kernels::Slices& slices,
                    int64_t parts = 1) {
  const bool finds = how.fold == kArgMax || how.fold == kArgMin;
  DeviceTensor y = step.temporary(finds ? ElementType::kInt64 : x.type, {slices.outer, parts, slices.inner});
  Dispatch dispatch = over_slices(step, shaders::reduce, slices, 2, x, y, parts);
  dispatch.constants.append({how.fold, x.type});
  dispatch.parameters.append({parts, how.term, how.divisor, how.takes_last});
  step.dispatch(std::move(dispatch));
  return y;
}

/// Folds `x` by each of the passes in turn. Terms are mapped in the first.
DeviceTensor reduced(const Step& step, Fold how, DeviceTensor x, std::vector<kernels::Slices> passes) {
  // A long slice is cut into parts, so that many workgroups share it.
  constexpr int64_t kMostPerLane = 512;
  constexpr int64_t kPerLaneOfPart = 64;
  if (x.size() == 0) passes = {{step.output().size(), 0, 1}};
  // The partial sums of a mean are divided by powers of two, which is exact and keeps them finite.
  const bool divides = how.divisor != 1;
  const auto partial = [&](int64_t length) {
    const auto divisor = static_cast<float>(divides ? std::bit_ceil(static_cast<uint64_t>(length)) : 1);
    how.divisor /= divisor;
    return Fold{how.fold, std::exchange(how.term, kIdentity), divisor};
  };
  for (kernels::Slices& slices : passes) {
    while (slices.length > kMostPerLane * lanes_for(slices)) {
      const int64_t parts = ceil_div(slices.length, kPerLaneOfPart * lanes_for(slices));
      x = folded(step, partial(ceil_div(slices.length, parts)), x, slices, parts);
      slices.length = parts;
    }
    x = folded(step, &slices == &passes.back() ? how : partial(slices.length), x, slices);
  }
  return x;
}

template <int kFold, int kTerm = kIdentity>
void reduce(const Step& step) {
  step.set_output(reduced(step, {kFold, kTerm}, step.input(0), step.cpu_plan<Reduction>().passes()));
}

void mean(const Step& step) {
  const int64_t count = std::max<int64_t>(step.input(0).size() / step.output().size(), 1);
  step.set_output(reduced(step, {kAdd, kIdentity, static_cast<float>(count)}, step.input(0),
                          step.cpu_plan<Reduction>().passes()));
}

void log_sum(const Step& step) {
  step.set_output(
      applied(step, {kLog}, {reduced(step, {kAdd}, step.input(0), step.cpu_plan<Reduction>().passes())}));
}

void global_norm(const Step& step) {
  const Shape shape = step.input(0).shape;
  const Fold how = step.attributes().integer("p", 2) == 2 ? Fold{kNorm} : Fold{kAdd, kAbs};
  step.set_output(
      reduced(step, how, step.input(0), {{shape[0] * shape[1], product(shape, 2, shape.size()), 1}}));
}

Objection object_to_global_norm(const Node& node) {
  return node.attributes.integer("p", 2) > 2 ? "its shader takes only p = 1 and p = 2" : unless_floats(node);
}

template <int kFold>
void find_extreme(const Step& step) {
  const int64_t axis = step.attributes().integer("axis", 0);
  const kernels::Slices slices = slices_along(step.input(0).shape, axis);
  require(slices.length > 0, "axis {} is empty, so it has no {} element", axis,
          kFold == kArgMax ? "largest" : "smallest");
  step.set_output(folded(step, {.fold = kFold, .takes_last = step.attributes().flag("select_last_index")},
                         step.input(0), slices));
}

void hardmax(const Step& step) {
  const kernels::Slices slices = SoftmaxLike(step.attributes()).slices(step.input(0).shape);
  const DeviceTensor found =
      applied(step, {kCast}, {folded(step, {kArgMax}, step.input(0), slices)}, ElementType::kInt32);
  const DeviceTensor hot =
      applied(step, {kEqual}, {found, counting(step, {slices.length, 1})}, ElementType::kBool);
  step.set_output(applied(step, {kCast}, {hot}));
}

/// An Einsum with a diagonal, which no MatMul can serve. It holds all its terms at once.
void contraction(const Step& step) {
  const auto [sizes, strides] = step.cpu_plan<ContractionLoops>();
  DeviceTensor terms = step.temporary(step.output().type, sizes);
  for (int i = 0; i < step.args().input_count(); ++i) {
    const DeviceTensor factor = step.temporary(terms.type, sizes);
    copy_box(step, {sizes, {strides[i]}, {strides_of(sizes)}}, step.input(i), factor);
    terms = i == 0 ? factor : applied(step, {kMul}, {terms, factor}, terms.type);
  }
  const int64_t sums = step.output().size();
  step.set_output(reduced(step, {kAdd}, terms, {{sums, terms.size() / sums, 1}}));
}

template <int kFold>
void cumulate(const Step& step) {
  Dispatch dispatch =
      over_slices(step, shaders::scan, step.cpu_plan<kernels::Slices>(), 2, step.input(0), step.output());
  dispatch.constants.append({kFold, step.input(0).type});
  dispatch.parameters.append({step.attributes().flag("exclusive"), step.attributes().flag("reverse")});
  step.dispatch(std::move(dispatch));
}

constexpr unsigned kAxes = 0b10;

constexpr Operator kOperators[] = {
    {"ArgMax", find_extreme<kArgMax>, if_doubles},
    {"ArgMin", find_extreme<kArgMin>, if_doubles},
    {"CumProd", cumulate<kMul>, if_doubles, kAxes},
    {"CumSum", cumulate<kAdd>, if_doubles, kAxes},
    {"GlobalAveragePool", mean, unless_floats},
    {"GlobalLpPool", global_norm, object_to_global_norm},
    {"GlobalMaxPool", reduce<kMax>, unless_floats},
    {"Hardmax", hardmax, unless_floats},
    {"ReduceL1", reduce<kAdd, kAbs>, if_doubles, kAxes},
    {"ReduceL2", reduce<kNorm>, unless_floats, kAxes},
    {"ReduceLogSum", log_sum, unless_floats, kAxes},
    {"ReduceLogSumExp", reduce<kLogSumExp>, unless_floats, kAxes},
    {"ReduceMax", reduce<kMax>, if_doubles, kAxes},
    {"ReduceMean", mean, unless_floats, kAxes},
    {"ReduceMin", reduce<kMin>, if_doubles, kAxes},
    {"ReduceProd", reduce<kMul>, if_doubles, kAxes},
    {"ReduceSum", reduce<kAdd>, if_doubles, kAxes},
    {"ReduceSumSquare", reduce<kAdd, kSquare>, if_doubles, kAxes},
    {"sardonyx.Contraction", contraction, unless_floats},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
