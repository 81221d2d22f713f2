// The gathers and the scatters.

#include "providers/vulkan/ops/indexing.h"

#include <algorithm>

#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/sorting.h"
#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {
namespace {

/// Writes the words of `data` that are picked, or without data their positions.
void dispatch_picks(const Step& step, const Picks& picks, const std::optional<DeviceTensor>& data,
                    const DeviceTensor& indices, const DeviceTensor& result) {
  Words table;
  for (size_t i = 0; i < picks.axes.sizes.size(); ++i)
    table.append({picks.axes.sizes[i], picks.axes.strides[i]});
  const BufferId fault = step.fault([](const Fault& raised) {
    return format("index {} is out of range for an axis of size {}", raised.value, raised.detail);
  });
  dispatch_over_box(step,
                    {shaders::gather,
                     {indices.type, picks.axes.sizes.size(), data.has_value(),
                      data && data->is_packed ? data->type : ElementType::kUndefined},
                     {},
                     {data.value_or(indices).buffer, indices.buffer, step.table(table)},
                     {result.buffer, fault},
                     0},
                    picks.shape, {picks.data, picks.indices, {}, {strides_of(picks.shape)}});
}

Picks picks_of_slices(const Step& step) {
  const auto [outer, length, inner] = step.cpu_plan<AxisView>();
  return {{outer, step.input(1).size(), inner}, {{length * inner, 0, 1}}, {{0, 1, 0}}, {{length}, {inner}}};
}

Picks picks_of_elements(const Step& step) {
  const Shape data = step.args().input(0).shape();
  const Shape indices = step.input(1).shape;
  const int axis = normalize_axis(step.attributes().integer("axis", 0), data.size());
  Shape strides = strides_of(data);
  const int64_t stride = std::exchange(strides[axis], 0);
  return {indices, {strides}, {strides_of(indices)}, {{data[axis]}, {stride}}};
}

Picks picks_of_tuples(const Step& step) {
  const Shape data = step.args().input(0).shape();
  const Shape indices = step.input(1).shape;
  const int64_t first = step.attributes().integer("batch_dims", 0);
  const int64_t length = indices.back();
  const int64_t tuples = product(indices, first, indices.size() - 1);
  const auto indexed = [&](const Shape& all) {
    return Shape(all.begin() + first, all.begin() + first + length);
  };
  return {{product(data, 0, first), tuples, product(data, first + length, data.size())},
          {{product(data, first, data.size()), 0, 1}},
          {{tuples * length, length, 0}},
          {indexed(data), indexed(strides_of(data))}};
}

template <Picks (*kPicks)(const Step&)>
void gather(const Step& step) {
  gather_picks(step, kPicks(step), step.input(1));
}

/// Output 0 as a copy of input 0, unless it has taken over that memory.
DeviceTensor data_to_update(const Step& step) {
  const DeviceTensor x = step.input(0);
  DeviceTensor y = step.output();
  if (x.buffer != y.buffer) apply(step, {code::kCopy}, {x}, y);
  return y;
}

int fold_of(const Attributes& attributes) {
  const std::string reduction = attributes.text("reduction", "none");
  return reduction == "add"   ? code::kAdd
         : reduction == "mul" ? code::kMul
         : reduction == "max" ? code::kMax
         : reduction == "min" ? code::kMin
                              : code::kCopy;
}

/// Writes a row of `width` updates at each of the picks. Indices may repeat, so the updates are sorted by
/// their targets, which gives the CPU's results in the CPU's order.
void scatter(const Step& step, const Picks& picks, int64_t width) {
  // Bounds both the passes of the sort and the updates that one thread may have to fold.
  constexpr int64_t kUpdatesAtOnce = 1 << 14;
  const DeviceTensor y = data_to_update(step);
  const int64_t count = element_count(picks.shape);
  if (count == 0) return;
  const DeviceTensor targets = step.temporary(ElementType::kInt32, {count});
  dispatch_picks(step, picks, std::nullopt, step.input(1), targets);
  const DeviceTensor order = sorted_positions(step, targets, {1, count, 1}, {false, count, kUpdatesAtOnce});
  const int fold = fold_of(step.attributes());
  for (int64_t first = 0; first < count; first += kUpdatesAtOnce) {
    const int64_t end = std::min(first + kUpdatesAtOnce, count);
    // One thread may fold all the updates, but each is folded only once.
    constexpr double kWorkPerUpdate = 64;
    step.dispatch({shaders::scatter,
                   {fold, y.type},
                   {first, end, width},
                   {targets.buffer, order.buffer, step.input(2).buffer},
                   {y.buffer},
                   groups_for((end - first) * width),
                   fold == code::kCopy ? 0 : end - first,
                   kWorkPerUpdate * static_cast<double>((end - first) * width)});
  }
}

void scatter_elements(const Step& step) { scatter(step, picks_of_elements(step), 1); }

void scatter_nd(const Step& step) {
  Picks picks = picks_of_tuples(step);
  const int64_t width = std::exchange(picks.shape.back(), 1);
  scatter(step, picks, width);
}

Objection object_to_scatter(const Node& node) {
  if (node.attributes.text("reduction", "none") == "mean") return "its shader takes no means";
  if (fold_of(node.attributes) == code::kCopy) return std::nullopt;
  const ElementType type = node.inputs[0]->type.element;
  if (type != ElementType::kBool && !is_half(type)) return if_doubles(node);
  return format("its shader does not fold {}", type);
}

void tensor_scatter(const Step& step) {
  const DeviceTensor y = data_to_update(step);
  const DeviceTensor updates = step.input(1);
  const int64_t axis = step.attributes().integer("axis", -2);
  const AxisView view = view_around(updates.shape, axis);
  const int64_t capacity = view_around(y.shape, axis).length;
  const int64_t words = words_of(y.type);
  const DeviceTensor starts =
      step.args().has_input(2) ? step.input(2) : step.constant(zeros(ElementType::kInt64, {y.shape[0]}));
  const BufferId fault = step.fault([steps = view.length, capacity](const Fault& raised) {
    return format("{} steps from position {} do not fit a cache of {}", steps, raised.value, capacity);
  });
  step.dispatch({shaders::write_steps,
                 {},
                 {updates.size() * words, view.length, view.inner * words, capacity, view.outer / y.shape[0],
                  step.attributes().text("mode", "linear") == "circular"},
                 {updates.buffer, starts.buffer},
                 {y.buffer, fault},
                 groups_for(updates.size() * words)});
}

constexpr Operator kOperators[] = {
    {"Gather", gather<picks_of_slices>},          {"GatherElements", gather<picks_of_elements>},
    {"GatherND", gather<picks_of_tuples>},        {"ScatterElements", scatter_elements, object_to_scatter},
    {"ScatterND", scatter_nd, object_to_scatter}, {"TensorScatter", tensor_scatter},
};

}  // namespace

void gather_picks(const Step& step, Picks picks, const DeviceTensor& indices) {
  // The words of an element are one more axis.
  const int64_t words = words_of(step.args().input(0).type());
  for (int64_t& stride : picks.data.strides) stride *= words;
  for (int64_t& stride : picks.axes.strides) stride *= words;
  picks.shape.push_back(words);
  picks.data.strides.push_back(1);
  picks.indices.strides.push_back(0);
  dispatch_picks(step, picks, step.packed_input(0), indices, step.output());
}

std::span<const Operator> indexing_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
