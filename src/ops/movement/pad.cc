// Operators that frame a tensor, or blank a part of it.

#include <algorithm>
#include <cstring>

#include "graph/op.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

/// Copies what cropping leaves of the input, then grows it axis by axis to the output's size.
class Framing {
 public:
  /// `before` has the pad at the start of each axis; the output's shape implies the one at its end.
  Framing(const Tensor& x, const Tensor& y, const Shape& before, PadMode mode)
      : type_(x.type()),
        mode_(mode),
        zero_(zeros(x.type(), {})),
        box_(x.shape()),
        place_{strides_of(y.shape())} {
    BoxPlace source{strides_of(x.shape())};
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t cropped = std::clamp<int64_t>(before[axis], -box_[axis], 0) * -1;
      const int64_t lead = std::clamp<int64_t>(before[axis], 0, y.shape()[axis]);
      box_[axis] = std::min(box_[axis] - cropped, y.shape()[axis] - lead);
      require(box_[axis] > 0 || mode == PadMode::kConstant, "axis {} has no elements left to repeat", axis);
      source.offset += cropped * source.strides[axis];
      place_.offset += lead * place_.strides[axis];
    }
    copies_.emplace_back(type_, box_, source, place_);
    for (int axis = x.rank(); axis-- > 0;) {
      const int64_t lead = std::clamp<int64_t>(before[axis], 0, y.shape()[axis]);
      const int64_t kept = box_[axis];
      grow(axis, kept, lead, -1);
      grow(axis, kept, y.shape()[axis] - lead - kept, 1);
    }
  }

  /// A null `value` stands for zero.
  void run(const Args& args, const void* value) const {
    void* y = args.output(0).raw_data();
    const void* border = mode_ != PadMode::kConstant ? y : value != nullptr ? value : zero_.raw_data();
    copies_.front().run(args);
    for (size_t i = 1; i < copies_.size(); ++i) copies_[i].run(border, y, args.workspace());
  }

 private:
  /// Extends the finished box by `count` at the start (`direction` -1) or the end (1) of an axis, along which
  /// the input has `kept` elements.
  void grow(int axis, int64_t kept, int64_t count, int64_t direction) {
    const int64_t stride = place_.strides[axis];
    const int64_t period = mode_ == PadMode::kWrap ? kept : 2 * (kept - 1);
    while (count > 0) {
      // Distances count from the box's outermost element, and the source's step is that of a walk outwards.
      int64_t length = count;
      int64_t distance = 0;
      int64_t step = 0;
      const bool repeats_edge = mode_ == PadMode::kEdge || kept == 1;
      if (mode_ != PadMode::kConstant && !repeats_edge) {
        // Whole periods of what is there double the box each time, so a wide border takes few copies.
        const int64_t shift = box_[axis] / period * period;
        const bool mirrors = mode_ == PadMode::kReflect && (shift == 0 || box_[axis] == kept);
        length = std::min(count, mirrors ? kept - 1 : shift);
        distance = mirrors ? 1 : shift - 1;
        step = mirrors ? -direction : direction;
      }
      const int64_t outermost = place_.offset + (direction > 0 ? box_[axis] - 1 : 0) * stride;
      // The copy itself runs towards higher addresses.
      const int64_t skipped = direction > 0 ? 0 : length - 1;
      Shape shape = box_;
      shape[axis] = length;
      const BoxPlace to{place_.strides, outermost + direction * (1 + skipped) * stride};
      BoxPlace from{place_.strides, outermost + (skipped * step - direction * distance) * stride};
      from.strides[axis] = step * direction * stride;
      copies_.push_back(mode_ == PadMode::kConstant ? BoxCopy::filling(type_, shape, to)
                                                    : BoxCopy(type_, shape, from, to));
      if (direction < 0) place_.offset = to.offset;
      box_[axis] += length;
      count -= length;
    }
  }

  ElementType type_;
  PadMode mode_;
  Tensor zero_;
  Shape box_;
  BoxPlace place_;
  std::vector<BoxCopy> copies_;
};

struct Pad {
  PadMode mode;
  explicit Pad(const Attributes& attributes)
      : mode(attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}, PadMode::kConstant)) {}

  void infer(Inference& node) const {
    node.require_type(1, kIndices);
    node.require_same_type(0, 2);
    Dims shape = node.shape(0);
    node.set_shape(0, Dims(shape.size()));
    const Shape axes =
        node.has_input(3) ? normalize_axes(node.ints(3), shape.size()) : numbers_below(shape.size());
    const Dims pads = node.dims(1);
    require(pads.size() == 2 * axes.size(), "the pads {} do not suit {} axes", pads, axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      Dim& size = shape[axes[i]];
      size = size + (pads[i] + pads[axes.size() + i]);
      require(!size.is_negative(), "the pads {} remove more than all of axis {}", pads, axes[i]);
    }
    node.set_shape(0, std::move(shape));
    if (mode == PadMode::kConstant && node.has_input(2)) {
      unify(product(node.shape(2)), 1, "the number of constant values and 1");
    }
  }
  Framing bind(const Args& args) const {
    const Tensor& x = args.input(0);
    const Shape axes =
        args.has_input(3) ? normalize_axes(to_ints(args.input(3)), x.rank()) : numbers_below(x.rank());
    const Shape pads = to_ints(args.input(1));
    Shape before(x.rank(), 0);
    for (size_t i = 0; i < axes.size(); ++i) before[axes[i]] = pads[i];
    return {x, args.output(0), before, mode};
  }
  void run(const Framing& framing, const Args& args) const {
    framing.run(args, args.has_input(2) ? args.input(2).raw_data() : nullptr);
  }
};

struct CenterCropPad {
  std::optional<Shape> listed_axes;
  explicit CenterCropPad(const Attributes& attributes) {
    if (attributes.has("axes")) listed_axes = attributes.integers("axes");
  }

  void infer(Inference& node) const {
    node.require_type(1, kIndices);
    Dims shape = node.shape(0);
    node.set_shape(0, Dims(shape.size()));
    const Shape axes = listed_axes ? normalize_axes(*listed_axes, shape.size()) : numbers_below(shape.size());
    const Dims sizes = node.sizes(1);
    require(sizes.size() == axes.size(), "the sizes {} do not suit {} axes", sizes, axes.size());
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
    node.set_shape(0, std::move(shape));
  }
  Framing bind(const Args& args) const {
    Shape before = args.output(0).shape();
    for (size_t axis = 0; axis < before.size(); ++axis) {
      before[axis] = (before[axis] - args.input(0).shape()[axis]) / 2;
    }
    return {args.input(0), args.output(0), before, PadMode::kConstant};
  }
  void run(const Framing& framing, const Args& args) const { framing.run(args, nullptr); }
};

struct Trilu {
  bool upper;
  explicit Trilu(const Attributes& attributes) : upper(attributes.flag("upper", true)) {}

  void infer(Inference& node) const {
    if (node.has_input(1)) node.require_type(1, kIndices);
    const Dims& shape = node.shape(0);
    require(shape.size() >= 2, "the input must hold matrices, but has the shape {}", shape);
    node.set_shape(0, shape);
  }
  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    Tensor& y = args.output(0);
    const int64_t rows = x.shape()[x.rank() - 2];
    const int64_t columns = x.shape().back();
    const int64_t diagonal = std::clamp(args.has_input(1) ? to_int(args.input(1)) : 0, -rows, columns);
    args.workspace().parallel_ranges(x.size() / columns, 20 + columns / 2, [&](int64_t begin, int64_t end) {
      // Strings start out empty.
      if (y.type() != ElementType::kString) {
        std::memset(element_at(y, begin * columns), 0, (end - begin) * columns * size_of(y.type()));
      }
      for (int64_t row = begin; row < end; ++row) {
        const int64_t boundary = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
        const int64_t first = row * columns + (upper ? boundary : 0);
        copy_elements(y.type(), element_at(x, first), element_at(y, first),
                      upper ? columns - boundary : boundary);
      }
    });
  }
};

}  // namespace

SARDONYX_OP(onnx, Pad, Pad, .inputs = {2, 4}, .traits = kMovesData);
SARDONYX_OP(onnx, CenterCropPad, CenterCropPad, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(onnx, Trilu, Trilu, .inputs = {1, 2}, .traits = kMovesData);

}  // namespace sardonyx
