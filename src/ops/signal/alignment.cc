// What Whisper's word timestamps are made with: the windows of a median filter, and the path through the
// filtered attention.

#include <algorithm>
#include <limits>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

/// PyTorch's `Tensor.unfold`.
struct UnfoldTensor : CopiesBox {
  int64_t axis;
  int64_t size;
  int64_t step;

  explicit UnfoldTensor(const Attributes& attributes)
      : axis(attributes.integer("dim", -1)),
        size(attributes.integer("size")),
        step(attributes.integer("step", 1)) {
    require(size > 0 && step > 0, "size and step must be positive, but are {} and {}", size, step);
  }

  void infer(Inference& node) const {
    Dims shape = node.shape(0);
    Dim& length = shape[normalize_axis(axis, shape.size())];
    require(!length.is_number() || length.number() >= size, "a window of {} does not fit an axis of {}", size,
            length);
    length = floor_div(length - size, step) + 1;
    shape.emplace_back(size);
    node.set_shape(0, std::move(shape));
  }

  BoxCopy bind(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    const int unfolded = normalize_axis(axis, shape.size());
    Shape strides = strides_of(shape);
    strides.push_back(strides[unfolded]);
    strides[unfolded] *= std::min(step, shape[unfolded]);
    return {args.input(0).type(), args.output(0).shape(), {strides}};
  }
};

/// The cheapest path through a matrix of costs, from its first corner to its last, as rows and columns.
struct DynamicTimeWarping {
  enum Move : uint8_t { kDown = 1, kRight = 2 };

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt32, Dims{2, {}});
    node.require_type(0, Types<float>{});
    const Dims& shape = node.shape(0);
    require(shape.size() == 2 || (shape.size() == 3 && !differ(shape[0], 1)),
            "the input must be one matrix, but has the shape {}", shape);
  }

  /// By which move the cheapest path reaches each cell. Ties go as in Whisper.
  static const uint8_t* best_moves(const float* costs, int64_t rows, int64_t columns, Workspace& workspace) {
    constexpr float kUnreachable = std::numeric_limits<float>::infinity();
    auto* moves = workspace.scratch<uint8_t>(rows * columns);
    auto* totals = workspace.scratch<float>(columns);
    std::fill_n(totals, columns, kUnreachable);
    StopChecks checks(workspace);
    for (int64_t row = 0, cell = 0; row < rows; ++row) {
      checks.count(10 * columns);
      float corner = row == 0 ? 0 : kUnreachable;
      float left = kUnreachable;
      for (int64_t column = 0; column < columns; ++column, ++cell) {
        const float above = totals[column];
        const bool diagonal = corner < above && corner < left;
        const bool down = above < corner && above < left;
        moves[cell] = diagonal ? kDown | kRight : down ? kDown : kRight;
        totals[column] = left = (diagonal ? corner : down ? above : left) + costs[cell];
        corner = above;
      }
    }
    return moves;
  }

  void run(const Args& args) const {
    const int64_t rows = args.input(0).shape().end()[-2];
    const int64_t columns = args.input(0).shape().back();
    std::vector<std::pair<int64_t, int64_t>> path;
    if (rows > 0 && columns > 0) {
      const uint8_t* moves = best_moves(args.in<float>(0), rows, columns, args.workspace());
      for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
        path.emplace_back(row, column);
        const uint8_t move = moves[row * columns + column];
        if ((move & kDown) != 0) --row;
        if ((move & kRight) != 0) --column;
      }
    }
    const int64_t length = std::ssize(path);
    auto* y = args.allocate(0, ElementType::kInt32, {2, length}).data<int32_t>();
    for (int64_t i = 0; i < length; ++i) {
      y[i] = static_cast<int32_t>(path[length - 1 - i].first);
      y[length + i] = static_cast<int32_t>(path[length - 1 - i].second);
    }
  }
};

}  // namespace

SARDONYX_OP(microsoft, UnfoldTensor, UnfoldTensor, .traits = kMovesData | kInflates);
SARDONYX_OP(microsoft, DynamicTimeWarping, DynamicTimeWarping);

}  // namespace sardonyx
