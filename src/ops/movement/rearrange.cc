// Operators that reorder or repeat all the elements of a tensor.

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/movement/copies.h"
#include "tensor/permutation.h"

namespace sardonyx {
namespace {

BoxCopy transposition(ElementType type, const Shape& shape, const Shape& axes) {
  return {type, permuted(shape, axes), {permuted(strides_of(shape), axes)}};
}

/// Carries the known elements of a small tensor along, for an operator that repeats them in turn.
void repeat_content(Inference& node) {
  const std::optional<Dims>& content = node.input(0).content;
  if (!content || !node.output(0).can_track_content()) return;
  Dims repeated(product(*node.output(0).shape).number());
  for (size_t i = 0; i < repeated.size(); ++i) repeated[i] = (*content)[i % content->size()];
  node.output(0).content = std::move(repeated);
}

struct Transpose : CopiesBox {
  Shape perm;
  explicit Transpose(const Attributes& attributes) : perm(attributes.integers("perm")) {}

  void infer(Inference& node) const {
    if (!perm.empty()) node.set_shape(0, Dims(perm.size()));
    node.set_shape(0, permuted(node.shape(0), resolve_permutation(perm, node.rank(0))));
  }
  BoxCopy bind(const Args& args) const {
    const Tensor& x = args.input(0);
    return transposition(x.type(), x.shape(), resolve_permutation(perm, x.rank()));
  }
};

struct Expand : CopiesBox {
  void infer(Inference& node) const {
    node.set_shape(0, broadcast(node.shape(0), node.sizes(1)));
    repeat_content(node);
  }
  BoxCopy bind(const Args& args) const {
    const Tensor& y = args.output(0);
    return {y.type(), y.shape(), {broadcast_strides(args.input(0).shape(), y.shape())}};
  }
};

struct Tile : CopiesBox {
  void infer(Inference& node) const {
    Dims shape = node.shape(0);
    node.set_shape(0, Dims(shape.size()));
    const Dims repeats = node.sizes(1);
    require(repeats.size() == shape.size(), "the repeats {} do not suit the shape {}", repeats, shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * repeats[axis];
    node.set_shape(0, std::move(shape));
    repeat_content(node);
  }
  BoxCopy bind(const Args& args) const {
    const Shape& input = args.input(0).shape();
    const Shape input_strides = strides_of(input);
    Shape shape;
    Shape strides;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      shape.insert(shape.end(), {args.output(0).shape()[axis] / input[axis], input[axis]});
      strides.insert(strides.end(), {0, input_strides[axis]});
    }
    return {args.input(0).type(), shape, {strides}};
  }
};

/// What DepthToSpace and SpaceToDepth share.
struct Blocks : CopiesBox {
  enum class Order { kDepthColumnRow, kColumnRowDepth };

  int64_t side;
  bool depth_last;
  explicit Blocks(const Attributes& attributes)
      : side(attributes.integer("blocksize")),
        depth_last(attributes.choice("mode", {"DCR", "CRD"}, Order::kDepthColumnRow) ==
                   Order::kDepthColumnRow) {
    require(side > 0, "the block size must be positive, but is {}", side);
  }

  static Dim divided(const Dim& size, const Dim& divisor) {
    const Dim quotient = floor_div(size, divisor);
    require(!differ(quotient * divisor, size), "an axis of size {} does not divide into blocks of {}", size,
            divisor);
    return quotient;
  }
};

struct DepthToSpace : Blocks {
  using Blocks::Blocks;

  void infer(Inference& node) const {
    const Dims& x = node.shape(0, 4);
    node.set_shape(0, {x[0], divided(x[1], Dim(side) * side), x[2] * side, x[3] * side});
  }
  BoxCopy bind(const Args& args) const {
    const ElementType type = args.input(0).type();
    const Shape& x = args.input(0).shape();
    const int64_t depth = args.output(0).shape()[1];
    return depth_last ? transposition(type, {x[0], side, side, depth, x[2], x[3]}, {0, 3, 4, 1, 5, 2})
                      : transposition(type, {x[0], depth, side, side, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
  }
};

struct SpaceToDepth : Blocks {
  using Blocks::Blocks;

  void infer(Inference& node) const {
    const Dims& x = node.shape(0, 4);
    node.set_shape(0, {x[0], x[1] * side * side, divided(x[2], side), divided(x[3], side)});
  }
  BoxCopy bind(const Args& args) const {
    const Shape& x = args.input(0).shape();
    return transposition(args.input(0).type(), {x[0], x[1], x[2] / side, side, x[3] / side, side},
                         depth_last ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4});
  }
};

struct ReverseSequence {
  int64_t batch_axis;
  int64_t time_axis;
  explicit ReverseSequence(const Attributes& attributes)
      : batch_axis(attributes.integer("batch_axis", 1)), time_axis(attributes.integer("time_axis", 0)) {
    require((batch_axis == 0 && time_axis == 1) || (batch_axis == 1 && time_axis == 0),
            "the batch and time axes must be 0 and 1 in some order, but are {} and {}", batch_axis,
            time_axis);
  }

  void infer(Inference& node) const {
    node.require_type(1, Types<int64_t>{});
    const Dims& shape = node.shape(0);
    require(shape.size() >= 2, "the input needs a batch and a time axis, but has the shape {}", shape);
    node.set_shape(0, shape);
    unify(shape[batch_axis], node.shape(1, 1)[0], "the batch size and the number of lengths");
  }
  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const int64_t steps = x.shape()[time_axis];
    const int64_t count = x.shape()[0] * x.shape()[1];
    const int64_t strides[] = {x.shape()[1], 1};
    const std::span rows(args.workspace().scratch<int64_t>(count), count);
    StopChecks checks(args.workspace());
    for (int64_t item = 0; item < x.shape()[batch_axis]; ++item) {
      checks.count(30 * steps);
      const int64_t length = args.in<int64_t>(1)[item];
      require(length >= 0 && length <= steps, "the sequence length {} is not within 0..{}", length, steps);
      const auto row_of = [&](int64_t step) {
        return item * strides[batch_axis] + step * strides[time_axis];
      };
      for (int64_t step = 0; step < steps; ++step) {
        rows[row_of(step)] = row_of(step < length ? length - 1 - step : step);
      }
    }
    pick_along(x, {1, count, x.size() / count}, rows, args.output(0), args.workspace());
  }
};

}  // namespace

SARDONYX_OP(onnx, Transpose, Transpose, .traits = kMovesData);
SARDONYX_OP(onnx, Expand, Expand, .inputs = {2, 2}, .traits = kMovesData | kInflates);
SARDONYX_OP(onnx, Tile, Tile, .inputs = {2, 2}, .traits = kMovesData | kInflates);
SARDONYX_OP(onnx, DepthToSpace, DepthToSpace, .traits = kMovesData);
SARDONYX_OP(onnx, SpaceToDepth, SpaceToDepth, .traits = kMovesData);
SARDONYX_OP(onnx, ReverseSequence, ReverseSequence, .inputs = {2, 2}, .traits = kMovesData);

}  // namespace sardonyx
