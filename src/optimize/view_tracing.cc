#include "optimize/view_tracing.h"

#include <algorithm>
#include <cmath>

#include "tensor/shapes.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr size_t kLongestChain = 12;
constexpr double kLargestFactor = 1e6;

std::optional<std::vector<int64_t>> constant_ints(const Node& node, size_t i,
                                                  std::vector<int64_t> if_absent = {}) {
  if (node.input(i) == nullptr) return if_absent;
  if (node.constant(i) == nullptr) return {};
  return to_ints(aligned(*node.constant(i)));
}

std::optional<StridedView> sliced(const StridedView& whole, const Node& slice) {
  const Dims& before = *slice.input(0)->type.shape;
  const Dims& after = *slice.output()->type.shape;
  const auto starts = constant_ints(slice, 1);
  const auto axes = constant_ints(slice, 3);
  const auto steps = constant_ints(slice, 4);
  if (!starts || !axes || !steps || std::ranges::count(*steps, 1) != std::ssize(*steps)) return {};
  if (!axes->empty() && axes->size() != starts->size()) return {};
  std::optional<StridedView> view = whole;
  for (int64_t i = 0; view && i < std::ssize(*starts); ++i) {
    const int axis = normalize_axis(axes->empty() ? i : (*axes)[i], before.size());
    if (!before[axis].is_number() || !after[axis].is_number()) return {};
    const int64_t start = (*starts)[i];
    view = view->narrowed(axis, start < 0 ? start + before[axis].number() : start, after[axis].number());
  }
  return view;
}

std::optional<StridedView> split_off(const StridedView& whole, const Edge* part) {
  const Node& split = *part->producer;
  const int axis = normalize_axis(split.attributes.integer("axis", 0), whole.axes.size());
  int64_t start = 0;
  for (const Edge* output : split.outputs) {
    if (!output->type.shape || !(*output->type.shape)[axis].is_number()) break;
    const int64_t size = (*output->type.shape)[axis].number();
    if (output == part) return whole.narrowed(axis, start, size);
    start += size;
  }
  return {};
}

std::optional<StridedView> gathered(const StridedView& whole, const Node& gather) {
  const int axis = normalize_axis(gather.attributes.integer("axis", 0), whole.axes.size());
  const Dim& size = (*gather.input(0)->type.shape)[axis];
  if (!gather.input(1)->scalar() || !size.is_number()) return {};
  const int64_t index = constant_ints(gather, 1)->front();
  return whole.narrowed(axis, index < 0 ? index + size.number() : index, 1);
}

/// The view of `result`, given that of its producer's operand.
std::optional<StridedView> view_after(const StridedView& view, const Dims& source, const Edge* result) {
  const Node& node = *result->producer;
  const Dims& shape = *result->type.shape;
  if (node.is("Transpose")) return view.transposed(node.attributes.integers("perm"));
  if (node.is("Expand")) return view.expanded(source, shape);
  if (node.is("Slice")) return sliced(view, node);
  if (node.is("Split")) return split_off(view, result);
  if (node.is("Gather")) {
    const std::optional<StridedView> narrow = gathered(view, node);
    return narrow ? narrow->reshaped(source, shape) : narrow;
  }
  return node.op->has(kView) ? view.reshaped(source, shape) : view;
}

}  // namespace

bool is_moderate(const Tensor& factor) {
  return std::ranges::all_of(to_doubles(aligned(factor)),
                             [](double value) { return std::abs(value) < kLargestFactor; });
}

std::optional<Scaling> scaling_by(const Node& node) {
  const bool divides = node.is("Div");
  if (!divides && !node.is("Mul")) return {};
  for (int side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<double> number = node.input(side)->scalar();
    Edge* operand = node.input(1 - side);
    if (!number || operand->type.rank() < node.input(side)->type.rank()) continue;
    // Moving an extreme factor could change what overflows.
    if (std::abs(*number) > 1 / kLargestFactor && std::abs(*number) < kLargestFactor)
      return Scaling{operand, divides ? 1 / *number : *number};
  }
  return {};
}

std::optional<TracedView> trace_view(Edge* edge, bool through_scalings, ViewFilter filter) {
  std::vector<Scaling> chain = {{edge, 1}};
  while (chain.size() < kLongestChain && chain.back().operand->producer != nullptr) {
    const Node& node = *chain.back().operand->producer;
    std::optional<Scaling> step = through_scalings ? scaling_by(node) : std::nullopt;
    if (node.op->has(kView) || node.is_any("Transpose|Expand|Slice|Split|Gather")) step = {node.input(0), 1};
    if (!step || !step->operand->type.shape || step->operand->type.element != edge->type.element) break;
    chain.push_back({step->operand, step->factor * chain.back().factor});
  }
  for (; !chain.empty(); chain.pop_back()) {
    const auto [source, scale] = chain.back();
    const Dims& shape = *source->type.shape;
    std::optional<StridedView> view = StridedView::of(shape);
    for (size_t i = chain.size() - 1; view && i-- > 0;) view = view_after(*view, shape, chain[i].operand);
    if (view) view = filter(*view, shape);
    if (view) return TracedView{source, std::move(*view), scale};
  }
  return {};
}

}  // namespace sardonyx
