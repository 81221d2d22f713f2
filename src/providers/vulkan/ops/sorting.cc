#include "providers/vulkan/ops/sorting.h"

#include <algorithm>
#include <bit>

#include "ops/reduction/slicing.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/indexing.h"

namespace sardonyx::vulkan {

DeviceTensor sorted_positions(const Step& step, const DeviceTensor& keys, const kernels::Slices& slices,
                              const Sort& sort) {
  const auto entries = [&](int64_t span) {
    return slices.outer * slices.inner * ceil_div(slices.length, span) * std::min(span, sort.most);
  };
  DeviceTensor runs = keys;
  for (int64_t span = 1; span == 1 || span < std::min(sort.span, slices.length); span *= 2) {
    const DeviceTensor merged = step.temporary(ElementType::kInt32, {entries(2 * span)});
    const auto search_rounds = std::bit_width(static_cast<uint64_t>(std::min(span, sort.most)));
    step.dispatch({shaders::merge,
                   {keys.type, sort.largest_first},
                   {entries(span), slices.length, slices.inner, span, sort.most},
                   {keys.buffer, runs.buffer},
                   {merged.buffer},
                   groups_for(entries(span)),
                   static_cast<int64_t>(search_rounds)});
    runs = merged;
  }
  return runs;
}

namespace {

void top_k(const Step& step) {
  const DeviceTensor x = step.input(0);
  const int64_t axis = step.attributes().integer("axis", -1);
  const kernels::Slices slices = slices_along(x.shape, axis);
  const auto [outer, length, inner] = slices;
  const int64_t k = slices_along(step.output().shape, axis).length;
  const DeviceTensor best =
      sorted_positions(step, x, slices, {step.attributes().flag("largest", true), k, length});
  const BoxPlace by_slice{{inner * k, 1, k}};
  gather_picks(step, {{outer, k, inner}, {{length * inner, 0, 1}}, by_slice, {{length}, {inner}}}, best);
  if (!step.args().wants_output(1)) return;
  const DeviceTensor wide = applied(step, {code::kCast}, {best}, ElementType::kInt64);
  copy_box(step, {{outer, k, inner}, by_slice, {{k * inner, inner, 1}}}, wide, step.output(1));
}

constexpr Operator kOperators[] = {{"TopK", top_k, if_doubles, 0b10}};

}  // namespace

std::span<const Operator> sorting_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
