#include "providers/vulkan/ops/boxes.h"

#include <algorithm>
#include <numeric>

#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {
namespace {

struct Axis {
  int64_t size;
  std::array<int64_t, code::kBoxOperands> strides;
};

/// The box's axes, innermost first, with those merged that every operand walks as one.
std::vector<Axis> merged_axes(const Shape& shape, const BoxPlacements& placements) {
  std::vector<Axis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    Axis axis{shape[i], {}};
    bool continues = !axes.empty();
    for (size_t k = 0; k < placements.size(); ++k) {
      axis.strides[k] = placements[k].strides.empty() ? 0 : placements[k].strides[i];
      continues = continues && axis.strides[k] == axes.back().strides[k] * axes.back().size;
    }
    if (continues) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

/// Functions that only move elements need not tell the types of one width apart.
ElementType as_words(ElementType type) {
  return words_of(type) == 2 ? ElementType::kUint64 : ElementType::kUint32;
}

/// Takes the copy if it exchanges the last two axes of a whole tensor, and those are not tiny.
bool copy_transposed(const Step& step, const std::vector<Axis>& axes, const DeviceTensor& from,
                     const DeviceTensor& to) {
  constexpr int64_t kLeastSide = 8;
  if (axes.size() < 2 || axes.size() > 3 || words_of(from.type) != 1) return false;
  const int64_t rows = axes[0].size;
  const int64_t columns = axes[1].size;
  const int64_t batch = axes.size() == 3 ? axes[2].size : 1;
  const auto steps = [&](size_t axis, int64_t source, int64_t result) {
    return axis >= axes.size() ||
           (axes[axis].strides.front() == source && axes[axis].strides.back() == result);
  };
  const int64_t count = batch * rows * columns;
  if (std::min(rows, columns) < kLeastSide || from.size() != count || to.size() != count ||
      !steps(0, columns, 1) || !steps(1, 1, rows) || !steps(2, rows * columns, rows * columns)) {
    return false;
  }
  step.dispatch({shaders::transpose,
                 {},
                 {batch, rows, columns},
                 {from.buffer},
                 {to.buffer},
                 batch * ceil_div(rows, code::kTransposeTile) * ceil_div(columns, code::kTransposeTile)});
  return true;
}

}  // namespace

void dispatch_over_box(const Step& step, Dispatch dispatch, const Shape& shape,
                       const BoxPlacements& placements, const Function& function) {
  constexpr int64_t kMostRepeats = 4096;
  if (element_count(shape) == 0) return;
  std::vector<Axis> axes = merged_axes(shape, placements);
  std::vector<Axis> repeated;
  Shape repeats;
  while (axes.size() > code::kBoxAxes) {
    const auto shortest = std::ranges::min_element(axes.begin() + 1, axes.end(), {}, &Axis::size);
    repeated.push_back(*shortest);
    repeats.push_back(shortest->size);
    axes.erase(shortest);
  }
  if (element_count(repeats) > kMostRepeats) {
    fail(ErrorCode::kProviderFailure, "the shape {} has too many axes for the device", shape);
  }
  const int64_t count = element_count(shape) / element_count(repeats);
  const size_t rank = std::max<size_t>(axes.size(), 1);
  axes.resize(code::kBoxAxes, {1, {}});
  dispatch.groups = groups_for(count);
  dispatch.loop_rounds += static_cast<int64_t>(rank) - 1;

  Shape index(repeats.size());
  do {
    dispatch.parameters = {count, rank};
    for (int i = 0; i + 1 < code::kBoxAxes; ++i) dispatch.parameters.append({axes[i].size});
    for (size_t k = 0; k < placements.size(); ++k) {
      int64_t offset = placements[k].offset;
      for (size_t i = 0; i < index.size(); ++i) offset += index[i] * repeated[i].strides[k];
      dispatch.parameters.append({offset});
    }
    for (const Axis& axis : axes) {
      for (const int64_t stride : axis.strides) dispatch.parameters.append({stride});
    }
    dispatch.parameters.append({function.alpha, function.beta});
    step.dispatch(dispatch);
  } while (next_index(index, repeats));
}

void apply(const Step& step, const Function& function, std::initializer_list<DeviceTensor> operands,
           const DeviceTensor& result) {
  const bool moves = function.code == code::kCopy || function.code == code::kWhere;
  const ElementType type = moves ? as_words(result.type) : operands.begin()->type;
  const bool divides =
      function.code == code::kDiv || function.code == code::kModulo || function.code == code::kRemainder;
  const auto describe = [type](const Fault& fault) {
    const std::string number = type == ElementType::kUint64
                                   ? std::to_string(static_cast<uint64_t>(fault.value))
                                   : std::to_string(fault.value);
    return format("the integer {} is divided by zero", number);
  };
  // A binding that the function never touches repeats another.
  Dispatch dispatch{shaders::elementwise,
                    {function.code, type, moves ? type : result.type},
                    {},
                    std::vector(3, operands.begin()->buffer),
                    {result.buffer, divides && is_integer(type) ? step.fault(describe) : result.buffer},
                    0};
  if (divides && words_of(type) == 2) dispatch.loop_rounds = 64;  // A bit at a time.
  BoxPlacements placements;
  for (size_t i = 0; const DeviceTensor& operand : operands) {
    dispatch.reads[i] = operand.buffer;
    placements[i++] = {broadcast_strides(operand.shape, result.shape)};
  }
  placements.back() = {strides_of(result.shape)};
  dispatch_over_box(step, std::move(dispatch), result.shape, placements, function);
}

DeviceTensor applied(const Step& step, const Function& function, std::initializer_list<DeviceTensor> operands,
                     ElementType type) {
  Dims shape;
  for (const DeviceTensor& operand : operands) shape = broadcast(shape, to_dims(operand.shape));
  DeviceTensor result = step.temporary(type, to_numbers(shape));
  apply(step, function, operands, result);
  return result;
}

void copy_box(const Step& step, const BoxCopy::Box& box, const DeviceTensor& from, const DeviceTensor& to) {
  const BoxPlacements placements = {box.from, {}, {}, box.to};
  if (element_count(box.shape) == 0 || copy_transposed(step, merged_axes(box.shape, placements), from, to))
    return;
  const ElementType type = as_words(to.type);
  dispatch_over_box(step,
                    {shaders::elementwise,
                     {code::kCopy, type, type},
                     {},
                     std::vector(3, from.buffer),
                     {to.buffer, to.buffer},
                     0},
                    box.shape, placements);
}

DeviceTensor counting(const Step& step, Shape shape, int64_t first) {
  Tensor numbers(ElementType::kInt32, std::move(shape));
  std::iota(numbers.data<int32_t>(), numbers.data<int32_t>() + numbers.size(), static_cast<int32_t>(first));
  return step.constant(numbers);
}

}  // namespace sardonyx::vulkan
