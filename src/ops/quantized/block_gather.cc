// Rows of tables that are quantised in blocks.

#include <algorithm>

#include "graph/op.h"
#include "ops/quantized/block_matrix.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

using enum ElementType;

/// Position `i` along an axis of this length; or nothing, for which the result is zeros, unlike Gather's.
std::optional<int64_t> position_at(const Tensor& positions, int64_t i, int64_t length) {
  const int64_t given =
      positions.type() == kInt64 ? positions.data<int64_t>()[i] : positions.data<int32_t>()[i];
  if (given < -length || given >= length) return std::nullopt;
  return given < 0 ? given + length : given;
}

class GatherBlockQuantized {
 public:
  enum Input { kTable, kPositions, kBlockScales, kZeroPoints };

  explicit GatherBlockQuantized(const Attributes& attributes)
      : gather_axis_(attributes.integer("gather_axis", 0)),
        quantize_axis_(attributes.integer("quantize_axis", 1)),
        block_size_(attributes.integer("block_size", 128)),
        bits_(read_bits(attributes)) {
    if (block_size_ != 0) check_block_size(block_size_);
  }

  void infer(Inference& node) const {
    const ElementType type = node.type(kTable);
    node.set_type(0, node.type(kBlockScales));
    const bool holds_floats = is_float(type) && bits_of(type) <= 8;
    require(holds_floats || type == kInt4 || type == kUint4 || type == kUint8 || type == kUndefined,
            "the table cannot have the type {}", type);
    require(holds_floats ? !node.has_input(kZeroPoints) : block_size_ != 0, "a table of {} cannot have {}",
            type, holds_floats ? "zero points" : "a block_size of 0");
    node.require_type(kPositions, kIndices);
    node.require_type(kBlockScales, kScales);
    node.require_same_type(kTable, kZeroPoints);
    const Shape table = unpacked(to_numbers(node.shape(kTable)), type);
    Dims shape = to_dims(table);
    const auto gathered = shape.erase(shape.begin() + normalize_axis(gather_axis_, table.size()));
    shape.insert(gathered, node.shape(kPositions).begin(), node.shape(kPositions).end());
    node.set_shape(0, shape);

    const Shape scales = to_numbers(node.shape(kBlockScales, static_cast<int>(table.size())));
    Shape expected = table;
    const int axis = normalize_axis(quantize_axis_, table.size());
    expected[axis] = block_size_ == 0 ? 1 : ceil_div(table[axis], block_size_);
    for (int i = 0; holds_floats && i < std::ssize(table); ++i) {
      if (i != axis && scales[i] == 1) expected[i] = 1;
    }
    require(scales == expected, "the scales must have the shape {}, but have {}", expected, scales);
    if (!node.has_input(kZeroPoints)) return;
    expected.back() = ceil_div(expected.back(), codes_per_element(type));
    require(may_be_equal(node.shape(kZeroPoints), to_dims(expected)),
            "the zero points must have the shape {}, but have {}", expected, node.shape(kZeroPoints));
  }

  struct Plan {
    Shape table;
    AxisView view;
    Shape scale_strides;
    int quantize_axis;
  };

  Plan bind(const Args& args) const {
    const Shape table = unpacked(args.input(kTable).shape(), args.input(kTable).type());
    return {table, view_around(table, gather_axis_),
            broadcast_strides(args.input(kBlockScales).shape(), args.input(kBlockScales).shape()),
            normalize_axis(quantize_axis_, table.size())};
  }

  void run(const Plan& plan, const Args& args) const {
    const Tensor& positions = args.input(kPositions);
    const AxisView view = plan.view;
    args.workspace().parallel_ranges(
        view.outer * positions.size(), 4 * view.inner, [&](int64_t begin, int64_t end) {
          for (int64_t slice = begin; slice < end; ++slice) {
            float* y = args.out<float>(0) + slice * view.inner;
            if (const auto position = position_at(positions, slice % positions.size(), view.length)) {
              dequantize(plan, args, (slice / positions.size() * view.length + *position) * view.inner,
                         view.inner, y);
            } else {
              std::fill_n(y, view.inner, 0.0F);
            }
          }
        });
  }

 private:
  int codes_per_element(ElementType type) const { return type == kUint8 ? 8 / bits_ : 1; }

  Shape unpacked(Shape shape, ElementType type) const {
    if (!shape.empty()) shape.back() = checked_multiply(shape.back(), codes_per_element(type));
    return shape;
  }

  void read_codes(const Tensor& codes, int64_t first, int64_t count, float* to) const {
    if (codes_per_element(codes.type()) == 1) return read_floats(codes, first, count, to);
    int64_t i = 0;
    if (bits_ == 4 && first % 2 == 0) {
      static constexpr float kNibbles[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
      for (const uint8_t* pair = bytes_of(codes) + first / 2; i + 2 <= count; i += 2, ++pair) {
        to[i] = kNibbles[*pair & 15];
        to[i + 1] = kNibbles[*pair >> 4];
      }
    }
    for (; i < count; ++i) to[i] = static_cast<float>(code_at(bytes_of(codes), first + i, bits_));
  }

  /// Elements `first..first + count` of the unpacked table.
  void dequantize(const Plan& plan, const Args& args, int64_t first, int64_t count, float* y) const {
    const Tensor& table = args.input(kTable);
    const auto* scales = args.in<float>(kBlockScales);
    const int64_t scale_row = args.input(kBlockScales).shape().back();
    const int64_t zero_point_row = round_up(scale_row, codes_per_element(table.type()));
    const int64_t block_size = block_size_ == 0 ? plan.table[plan.quantize_axis] : block_size_;
    const int last_axis = static_cast<int>(plan.table.size()) - 1;
    read_codes(table, first, count, y);
    for (int64_t done = 0; done < count;) {
      int64_t block = 0;
      int64_t rest = first + done;
      for (int axis = last_axis; axis >= 0; rest /= plan.table[axis--]) {
        block += rest % plan.table[axis] / (axis == plan.quantize_axis ? block_size : 1) *
                 plan.scale_strides[axis];
      }
      float zero_point = table.type() == kUint8 ? static_cast<float>(1 << (bits_ - 1)) : 0;
      if (args.has_input(kZeroPoints))
        read_codes(args.input(kZeroPoints), block / scale_row * zero_point_row + block % scale_row, 1,
                   &zero_point);
      const int64_t column = (first + done) % plan.table.back();
      const int64_t alike = plan.quantize_axis == last_axis
                                ? std::min(block_size - column % block_size, plan.table.back() - column)
                                : 1;
      for (const int64_t end = std::min(done + alike, count); done < end; ++done)
        y[done] = (y[done] - zero_point) * scales[block];
    }
  }

  int64_t gather_axis_;
  int64_t quantize_axis_;
  int64_t block_size_;
  int bits_;
};

/// The same for a table whose rows are the columns of a MatMulNBits, with that node's attributes and inputs 1
/// to
/// 3. It reads what the product has packed, so a tied embedding is held once.
class GatherBlockColumns {
 public:
  enum Input { kPositions, kCodes, kBlockScales };

  explicit GatherBlockColumns(const Attributes& attributes)
      : matrix_(attributes, attributes.integer("N"), kCodes) {}

  void infer(Inference& node) const {
    node.set_type(0, node.type(kBlockScales));
    node.require_type(kPositions, kIndices);
    Dims shape = node.shape(kPositions);
    shape.emplace_back(matrix_.format().depth);
    node.set_shape(0, std::move(shape));
    matrix_.check(node);
    require(product(node.shape(kCodes)).number() > 0, "the table must not be {}", "empty");
  }

  void prepare(Preparation& preparation) { matrix_.prepare(preparation); }

  void run(const Args& args) const {
    const kernels::PackedBlocks table = matrix_.packed(args);
    const Tensor& positions = args.input(kPositions);
    const int64_t width = table.format.depth;
    args.workspace().parallel_ranges(
        positions.size(), 4 * width, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t i = begin; i < end; ++i) {
            float* y = args.out<float>(0) + i * width;
            if (const auto position = position_at(positions, i, table.format.columns)) {
              kernels::dequantize_column(table, *position, y, local);
            } else {
              std::fill_n(y, width, 0.0F);
            }
          }
        });
  }

 private:
  BlockMatrix matrix_;
};

}  // namespace

SARDONYX_OP(sardonyx, GatherBlockColumns, GatherBlockColumns, .inputs = {3, 4});
SARDONYX_OP(microsoft, GatherBlockQuantized, GatherBlockQuantized, .inputs = {3, 4});

}  // namespace sardonyx
