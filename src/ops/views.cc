// Operators that give the same elements another shape, and so cost nothing to run.

#include <algorithm>

#include "graph/op.h"

namespace sardonyx {
namespace {

/// Sets the output's shape, and carries a small tensor's known elements along.
void set_view_shape(Inference& node, Dims shape) {
  node.set_shape(0, std::move(shape));
  if (node.output(0).can_track_content()) node.output(0).content = node.input(0).content;
}

struct Identity {
  void infer(Inference& node) const { node.output(0) = node.input(0); }
};

struct Reshape {
  bool allow_zero;
  explicit Reshape(const Attributes& attributes) : allow_zero(attributes.flag("allowzero")) {}

  void infer(Inference& node) const {
    node.require_type(1, kIndices);
    const Dims target = node.dims(1);
    const std::optional<Dims>& input = node.input(0).shape;
    Dims shape = target;
    std::optional<size_t> open_axis;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (target[axis] == -1) {
        require(!open_axis, "the new shape {} has more than one -1", target);
        open_axis = axis;
        shape[axis] = 1;
      } else if (target[axis] == 0 && !allow_zero) {
        require(!input || axis < input->size(), "the new shape {} copies an axis that the input lacks",
                target);
        shape[axis] = input ? (*input)[axis] : Dim::unknown();
      } else if (target[axis].is_number()) {
        require(target[axis].is_nonnegative(), "the new shape {} has a negative size", target);
      } else if (!input || axis >= input->size() || (*input)[axis] != target[axis]) {
        // A size that is computed as 0 copies the input's too. Fusions need it to be what it says.
        const Dim copied = allow_zero ? 0 : input && axis < input->size() ? (*input)[axis] : 1;
        if (!node.assume({target[axis], copied})) shape[axis] = Dim::unknown();
      }
    }
    if (open_axis) shape[*open_axis] = input ? open_size(node, *input, shape, *open_axis) : Dim::unknown();
    const Dim count = input ? product(*input) : Dim::unknown();
    require(!differ(product(shape), count), "{} elements do not fit the new shape {}", count, target);
    set_view_shape(node, std::move(shape));
  }

  /// The size that -1 stands for. Axes that are carried over cancel out even if they are empty, which the
  /// optimiser's own targets rely on. Any other empty axis cancels those of the input.
  static Dim open_size(const Inference& node, Dims input, Dims shape, size_t open_axis) {
    for (size_t axis = 0; axis < std::min(input.size(), shape.size()); ++axis) {
      if (axis != open_axis && input[axis] == shape[axis]) input[axis] = shape[axis] = 1;
    }
    if (std::erase(shape, Dim(0)) > 0) {
      if (!all_numbers(input)) return Dim::unknown();  // Only a run shows which are empty.
      std::erase(input, Dim(0));
    }
    const Dim others = product(shape);
    return node.assume({others}) ? floor_div(product(input), others) : Dim::unknown();
  }
};

struct Flatten {
  int64_t axis;
  explicit Flatten(const Attributes& attributes) : axis(attributes.integer("axis", 1)) {}

  void infer(Inference& node) const {
    node.set_shape(0, Dims(2));
    const Dims& input = node.shape(0);
    const size_t split = axis == std::ssize(input) ? input.size() : normalize_axis(axis, input.size());
    node.set_shape(0, {product(input, 0, split), product(input, split, input.size())});
  }
};

struct Squeeze {
  void infer(Inference& node) const {
    const Dims& input = node.shape(0);
    const Shape axes = node.has_input(1) ? node.ints(1) : Shape{};
    std::vector<bool> named(input.size());
    for (const int64_t axis : axes) named[normalize_axis(axis, input.size())] = true;
    Dims shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      if (axes.empty() ? input[axis].number() != 1 : !named[axis]) {
        shape.push_back(input[axis]);
      } else {
        require(!differ(input[axis], 1), "axis {} has size {}, so it cannot be squeezed", axis, input[axis]);
      }
    }
    set_view_shape(node, std::move(shape));
  }
};

struct Unsqueeze {
  void infer(Inference& node) const {
    const Dims& input = node.shape(0);
    const Shape axes = node.ints(1);
    Dims shape;
    auto next = input.begin();
    for (const bool added : axis_mask(axes, input.size() + axes.size()))
      shape.push_back(added ? Dim(1) : *next++);
    set_view_shape(node, std::move(shape));
  }
};

/// Broadcasting as it was before opset 7: lines input 0 up with the axes of input 1 that start at `axis`.
struct AlignAxes {
  int64_t axis;
  explicit AlignAxes(const Attributes& attributes) : axis(attributes.integer("axis")) {}

  void infer(Inference& node) const {
    Dims shape = node.shape(0);
    const int64_t rank = node.rank(1);
    const int64_t first = axis < 0 ? axis + rank : axis;
    if (first >= 0 && first < rank && rank - first > std::ssize(shape)) shape.resize(rank - first, 1);
    node.set_shape(0, std::move(shape));
  }
};

constexpr unsigned kViewTraits = kView | kMovesData;

}  // namespace

SARDONYX_OP(onnx, Identity, Identity, .traits = kViewTraits);
SARDONYX_OP(onnx, Reshape, Reshape, .inputs = {2, 2}, .traits = kViewTraits);
SARDONYX_OP(onnx, Flatten, Flatten, .traits = kViewTraits);
SARDONYX_OP(onnx, Squeeze, Squeeze, .inputs = {1, 2}, .traits = kViewTraits);
SARDONYX_OP(onnx, Unsqueeze, Unsqueeze, .inputs = {2, 2}, .traits = kViewTraits);
SARDONYX_OP(sardonyx, AlignAxes, AlignAxes, .inputs = {2, 2}, .traits = kViewTraits);

}  // namespace sardonyx
