#include "ops/attention/rotary.h"

#include <cmath>

#include "graph/op.h"
#include "ops/required_shape.h"

namespace sardonyx {

kernels::Rotation RotaryTables::rotation(int64_t row, int64_t head_size) const {
  const int64_t width = cosines.shape().back();
  const int64_t rows = product(cosines.shape(), 0, cosines.rank() - 1);
  require(pairs <= width && pairs <= head_size / 2,
          "{} pairs cannot be turned in heads of {} by tables of {} angles", pairs, head_size, width);
  require(row >= 0 && row < rows, "position {} is outside the {} of the rotary tables", row, rows);
  return {cosines.data<float>() + row * width, sines.data<float>() + row * width, pairs, interleaved};
}

void RotaryTables::rotate(const Heads& from, const Heads& to, FunctionRef<int64_t(int64_t, int64_t)> row_of,
                          Workspace& workspace) const {
  workspace.parallel_ranges(
      from.batch * from.length, from.count * from.size, [&](int64_t begin, int64_t end) {
        for (int64_t token = begin; token < end; ++token) {
          const int64_t sequence = token / from.length;
          const int64_t position = token % from.length;
          const kernels::Rotation angles = rotation(row_of(sequence, position), from.size);
          for (int64_t head = 0; head < from.count; ++head) {
            kernels::rotate_pairs(angles, from.floats(sequence, head, position),
                                  to.floats(sequence, head, position), from.size);
          }
        }
      });
}

std::pair<Tensor, Tensor> neox_tables(int64_t first_position, int64_t positions, int64_t pairs) {
  Tensor cosines(ElementType::kFloat, {positions, pairs});
  Tensor sines(ElementType::kFloat, {positions, pairs});
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double frequency = std::pow(10000.0, -static_cast<double>(pair) / static_cast<double>(pairs));
    for (int64_t token = 0; token < positions; ++token) {
      const double angle = static_cast<double>(first_position + token) * frequency;
      cosines.data<float>()[token * pairs + pair] = static_cast<float>(std::cos(angle));
      sines.data<float>()[token * pairs + pair] = static_cast<float>(std::sin(angle));
    }
  }
  return {cosines, sines};
}

const Dims& rotary_table_dims(const Inference& node, int cosines, int rank) {
  node.require_type(cosines, Types<float>{});
  node.require_type(cosines + 1, Types<float>{});
  const Dims& shape = node.shape(cosines, rank);
  require_shape(node, cosines + 1, "sin_cache", shape);
  return shape;
}

namespace {

struct RotaryAttributes {
  int64_t heads;
  /// 0 stands for the whole head.
  int64_t turned_size;
  bool interleaved;

  explicit RotaryAttributes(const Attributes& attributes)
      : heads(attributes.integer("num_heads", 0)),
        turned_size(attributes.integer("rotary_embedding_dim", 0)),
        interleaved(attributes.flag("interleaved")) {
    require(turned_size >= 0 && turned_size % 2 == 0, "rotary_embedding_dim must be even, but is {}",
            turned_size);
  }
};

struct RotaryEmbedding : RotaryAttributes {
  enum Input { kX, kCosines, kSines, kPositions };
  using RotaryAttributes::RotaryAttributes;

  void infer(Inference& node) const {
    node.require_type(kX, Types<float>{});
    node.set_shape(0, node.shape(kX));
    const Dims x = head_dims(node.shape(kX), heads);
    const Dims& table = rotary_table_dims(node, kCosines, node.has_input(kPositions) ? 2 : 3);
    unify(table.back() * 2, turned_size != 0 ? turned_size : x[3], "the turned size and twice the angles");
    if (node.has_input(kPositions)) node.require_type(kPositions, Types<int64_t>{});
    const Dims& tokens = node.has_input(kPositions) ? node.shape(kPositions, 2) : table;
    require((!differ(tokens[0], x[0]) || !differ(tokens[0], 1)) && !differ(tokens[1], x[2]),
            "positions of the shape {} do not suit {} sequences of {}", tokens, x[0], x[2]);
  }

  void run(const Args& args) const {
    const Heads x = Heads::of(args.input(kX), heads);
    const int64_t* positions = args.optional_in<int64_t>(kPositions);
    const int64_t stride =
        args.input(positions != nullptr ? kPositions : kCosines).shape()[0] == 1 ? 0 : x.length;
    const RotaryTables tables = {args.input(kCosines), args.input(kSines), interleaved,
                                 args.input(kCosines).shape().back()};
    const auto row_of = [&](int64_t sequence, int64_t position) {
      const int64_t token = sequence * stride + position;
      return positions != nullptr ? positions[token] : token;
    };
    tables.rotate(x, Heads::of(args.output(0), heads), row_of, args.workspace());
  }
};

/// Takes its positions first, may give just the first of them, and may leave the head size to the tables.
struct MicrosoftRotaryEmbedding : RotaryAttributes {
  enum Input { kX, kPositions, kCosines, kSines };
  using RotaryAttributes::RotaryAttributes;

  void infer(Inference& node) const {
    node.require_type(kX, Types<float>{});
    node.require_type(kPositions, Types<int64_t>{});
    const Dims& shape = node.shape(kX);
    node.set_shape(0, shape);
    const int64_t angles = rotary_table_dims(node, kCosines, 2)[1].number();
    require(angles > 0, "the rotary tables are empty");
    const Dims x = head_dims(shape, shape.size() == 3 ? head_count(shape[2].number(), angles) : 0);
    if (differ(product(node.shape(kPositions)), 1))
      require_shape(node, kPositions, "position_ids", {x[0], x[2]});
  }

  int64_t head_count(int64_t hidden, int64_t angles) const {
    return heads > 0 && turned_size > 0 ? heads : hidden / 2 / angles;
  }

  void run(const Args& args) const {
    const int64_t angles = args.input(kCosines).shape()[1];
    const int64_t count = head_count(args.input(kX).shape()[2], angles);
    const Heads x = Heads::of(args.input(kX), count);
    const int64_t* positions = args.in<int64_t>(kPositions);
    const bool gives_first = args.input(kPositions).size() == 1;
    const RotaryTables tables = {args.input(kCosines), args.input(kSines), interleaved,
                                 turned_size > 0 ? turned_size / 2 : angles};
    const auto row_of = [&](int64_t sequence, int64_t position) {
      return gives_first ? checked_add(*positions, position) : positions[sequence * x.length + position];
    };
    tables.rotate(x, Heads::of(args.output(0), count), row_of, args.workspace());
  }
};

}  // namespace

SARDONYX_OP(onnx, RotaryEmbedding, RotaryEmbedding, .inputs = {3, 4});
SARDONYX_OP(microsoft, RotaryEmbedding, MicrosoftRotaryEmbedding, .inputs = {4, 4});

}  // namespace sardonyx
