// Operators that move elements, and Resize, which shares Pad's shader.

#include <algorithm>
#include <numeric>

#include "ops/image/resize.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/storage.h"

namespace sardonyx::vulkan {
namespace {

void rearrange(const Step& step) {
  copy_box(step, step.cpu_plan<BoxCopy>().box(), step.input(0), step.output());
}

void concat(const Step& step) {
  for (int i = 0; const BoxCopy& copy : step.cpu_plan<std::vector<BoxCopy>>()) {
    copy_box(step, copy.box(), step.input(i++), step.output());
  }
}

void split(const Step& step) {
  const auto copies = step.cpu_plan<std::vector<BoxCopy>>();
  for (int i = 0; i < std::ssize(copies); ++i) {
    if (step.args().wants_output(i)) copy_box(step, copies[i].box(), step.input(0), step.output(i));
  }
}

void constant_of_shape(const Step& step) {
  const DeviceTensor y = step.output();
  const Tensor value = step.attributes().has("value") ? step.attributes().tensor("value") : zeros(y.type, {});
  apply(step, {code::kCopy}, {step.constant(value).reshaped({})}, y);
}

void trilu(const Step& step) {
  const DeviceTensor x = step.input(0);
  const int64_t rows = x.shape.end()[-2];
  const int64_t columns = x.shape.back();
  const int64_t diagonal =
      std::clamp(step.args().has_input(1) ? to_int(step.args().input(1)) : 0, -rows, columns);
  const int keeps = step.attributes().flag("upper", true) ? code::kGreaterOrEqual : code::kLessOrEqual;
  const DeviceTensor kept = applied(
      step, {keeps}, {counting(step, {columns}), counting(step, {rows, 1}, diagonal)}, ElementType::kBool);
  apply(step, {code::kWhere}, {kept, x, step.constant(zeros(x.type, {}))}, step.output());
}

constexpr int64_t kFilled = -1;
/// Each is an axis, and what becomes of it.
using Passes = std::vector<std::pair<size_t, kernels::ResampledAxis>>;

/// Makes the output from input 0, an axis at a time. A `first` of `kFilled` takes the filler.
void resample(const Step& step, const Passes& passes, const DeviceTensor& filler) {
  DeviceTensor x = step.input(0);
  for (const auto& [axis, table] : passes) {
    Shape shape = x.shape;
    shape[axis] = table.output;
    const DeviceTensor y = step.temporary(x.type, shape);
    Words firsts;
    for (const int64_t first : table.first) firsts.append({first});
    for (const int64_t count : table.counts) firsts.append({count});
    Words weights;
    for (const double weight : table.weights) weights.append({static_cast<float>(weight)});
    const int64_t words = words_of(x.type);
    const int64_t taps = table.weights.empty() ? 0 : table.taps;
    step.dispatch({shaders::resample,
                   {},
                   {y.size() * words, table.input, table.output,
                    product(shape, axis + 1, shape.size()) * words, taps, words},
                   {x.buffer, step.table(firsts), taps > 0 ? step.table(weights) : x.buffer, filler.buffer},
                   {y.buffer},
                   groups_for(y.size() * words),
                   taps});
    x = y;
  }
  step.set_output(x);
}

/// What the output takes at a position counted from the first of `kept` elements.
int64_t padded_position(std::string_view mode, int64_t position, int64_t kept) {
  if (position >= 0 && position < kept) return position;
  if (mode == "constant") return kFilled;
  if (mode == "edge" || kept == 1) return std::clamp<int64_t>(position, 0, kept - 1);
  const int64_t period = mode == "wrap" ? kept : 2 * (kept - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < kept ? phase : period - phase;
}

/// `before` has the pad at the start of each axis. Negative pads crop first.
void frame(const Step& step, const Shape& before, std::string_view mode, const DeviceTensor& filler) {
  step.bind_as_on_cpu();
  const Shape& input = step.args().input(0).shape();
  const Shape& output = step.args().output(0).shape();
  Passes passes;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (before[axis] == 0 && input[axis] == output[axis]) continue;
    const int64_t cropped = -std::clamp<int64_t>(before[axis], -input[axis], 0);
    const int64_t lead = std::clamp<int64_t>(before[axis], 0, output[axis]);
    const int64_t kept = std::min(input[axis] - cropped, output[axis] - lead);
    kernels::ResampledAxis table{input[axis], output[axis]};
    for (int64_t i = 0; i < output[axis]; ++i) {
      const int64_t position = padded_position(mode, i - lead, kept);
      table.first.push_back(position == kFilled ? kFilled : cropped + position);
    }
    passes.emplace_back(axis, std::move(table));
  }
  resample(step, passes, filler);
}

DeviceTensor zero_like_output(const Step& step) { return step.constant(zeros(step.output().type, {})); }

void pad(const Step& step) {
  const Args& args = step.args();
  const DeviceTensor filler = args.has_input(2) ? step.input(2) : zero_like_output(step);
  const Shape pads = to_ints(args.input(1));
  const Shape axes = args.has_input(3) ? to_ints(args.input(3)) : Shape{};
  Shape before(args.input(0).rank());
  for (size_t i = 0; i < pads.size() / 2; ++i)
    before[axes.empty() ? i : normalize_axis(axes[i], before.size())] = pads[i];
  step.output();  // Refuses a size beyond the device before the host builds tables for it.
  frame(step, before, step.attributes().text("mode", "constant"), filler);
}

void center_crop_pad(const Step& step) {
  Shape before = step.output().shape;
  for (size_t axis = 0; axis < before.size(); ++axis)
    before[axis] = (before[axis] - step.args().input(0).shape()[axis]) / 2;
  frame(step, before, "constant", zero_like_output(step));
}

void resize(const Step& step) {
  const DeviceTensor y = step.output();
  ResizeTables tables = resize_tables(step.attributes(), step.args());
  Passes passes;
  for (size_t axis = 0; axis < y.shape.size(); ++axis) {
    if (!tables.axes[axis].first.empty()) passes.emplace_back(axis, std::move(tables.axes[axis]));
  }
  // Shrinking first keeps what lies between the passes small.
  std::ranges::partition(passes, [](const auto& pass) { return pass.second.output < pass.second.input; });
  DeviceTensor filler = step.input(0);
  for (size_t axis = 0; axis < y.shape.size(); ++axis) {
    if (tables.outside[axis].empty()) continue;
    kernels::ResampledAxis blanking{y.shape[axis], y.shape[axis], 1, Shape(y.shape[axis])};
    std::iota(blanking.first.begin(), blanking.first.end(), 0);
    for (const int64_t position : tables.outside[axis]) blanking.first[position] = kFilled;
    passes.emplace_back(axis, std::move(blanking));
    filler = step.constant(scalar_tensor(y.type, step.attributes().real("extrapolation_value", 0)));
  }
  resample(step, passes, filler);
}

Objection object_to_resize(const Node& node) {
  const bool only_moves = node.attributes.text("mode", "nearest") == "nearest" &&
                          node.attributes.text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  return only_moves ? std::nullopt : unless_floats(node);
}

constexpr Operator kOperators[] = {
    {"Flatten", nullptr},
    {"Identity", nullptr},
    {"Reshape", nullptr, nullptr, 0b10},
    {"Squeeze", nullptr, nullptr, 0b10},
    {"Unsqueeze", nullptr, nullptr, 0b10},
    {"sardonyx.AlignAxes", nullptr},

    {"Range", nullptr, nullptr, 0b111},
    {"Shape", nullptr},
    {"Size", nullptr},
    {"sardonyx.Sizes", nullptr},

    {"CenterCropPad", center_crop_pad, nullptr, 0b10},
    {"Concat", concat},
    {"ConstantOfShape", constant_of_shape, nullptr, 0b1},
    {"DepthToSpace", rearrange},
    {"Expand", rearrange, nullptr, 0b10},
    {"Pad", pad, nullptr, 0b1010},
    {"Resize", resize, object_to_resize, 0b1110},
    {"Slice", rearrange, nullptr, 0b11110},
    {"SpaceToDepth", rearrange},
    {"Split", split, nullptr, 0b10},
    {"Tile", rearrange, nullptr, 0b10},
    {"Transpose", rearrange},
    {"Trilu", trilu, nullptr, 0b10},
};

}  // namespace

std::span<const Operator> movement_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
