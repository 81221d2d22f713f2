// com.microsoft's operators on weights that are quantised in blocks.

#include <algorithm>
#include <bit>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/gemm/int4_gemm.h"
#include "ops/fused_activation.h"
#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

using enum ElementType;

int read_bits(const Attributes& attributes) {
  const int64_t bits = attributes.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, but is {}", bits);
  return static_cast<int>(bits);
}

void check_block_size(int64_t size) {
  require(size >= 16 && size <= 1 << 20 && std::has_single_bit(static_cast<uint64_t>(size)),
          "block_size must be a power of two between 16 and 2^20, but is {}", size);
}

/// Code `i` of bytes that are filled from their low bits.
int code_at(const uint8_t* bytes, int64_t i, int bits) {
  return bytes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
}

/// sardonyx.FusedMatMulNBits adds a residual and an activation.
class MatMulNBits {
 public:
  enum Input { kA, kCodes, kBlockScales, kZeroPoints, kBlockOfRow, kBias, kResidual };

  explicit MatMulNBits(const Attributes& attributes)
      : format_{attributes.integer("K"), attributes.integer("N"), attributes.integer("block_size"),
                read_bits(attributes)},
        may_round_(attributes.integer("accuracy_level", 0) == 4),
        activation_(fused_activation(attributes)) {
    check_block_size(format_.block_size);
    require(format_.depth >= 0 && format_.columns >= 0, "K and N must not be negative, but are {} and {}",
            format_.depth, format_.columns);
    require(!attributes.flag("weight_prepacked"), "weights that are prepacked for {} are not supported",
            "CUDA");
    block_count_ = checked_multiply(format_.columns, format_.blocks());
  }

  void infer(Inference& node) const {
    for (const int i : {kA, kBlockScales, kBias, kResidual}) {
      if (node.has_input(i)) node.require_type(i, kScales);
    }
    node.require_type(kCodes, Types<uint8_t>{});
    if (node.has_input(kZeroPoints)) node.require_type(kZeroPoints, Types<uint8_t, float>{});
    if (node.has_input(kBlockOfRow)) node.require_type(kBlockOfRow, Types<int32_t>{});
    Dims shape = node.shape(kA);
    require(!shape.empty(), "a product cannot take {}", "scalars");
    unify(shape.back(), format_.depth, "the input's last size and K");
    shape.back() = format_.columns;
    node.set_shape(0, shape);
    if (node.has_input(kBias)) unify(node.shape(kBias, 1)[0], format_.columns, "the size of the bias and N");
    require(!node.has_input(kResidual) || may_be_equal(node.shape(kResidual), shape),
            "the residual must have the shape {}", shape);
    // Empty weights stand for a projection that is left out.
    if (product(node.shape(kCodes)).number() == 0) return;
    for (const int i : {kCodes, kBlockScales, kZeroPoints}) {
      if (!node.has_input(i) || node.type(i) == kUndefined) continue;
      require(!differ(product(node.shape(i)), expected_size(i, node.type(i))),
              "input {} must have {} elements, but has the shape {}", i, expected_size(i, node.type(i)),
              node.shape(i));
    }
    require(!node.has_input(kBlockOfRow) || product(node.shape(kBlockOfRow)).number() >= format_.depth,
            "g_idx must have {} elements", format_.depth);
  }

  void prepare(Preparation& preparation) {
    if (preparation.has_input(kBlockOfRow) || block_count_ == 0) return;
    const auto is_ready = [&](int i, auto types) {
      const Tensor* tensor = preparation.unaligned_constant(i);
      return tensor != nullptr && types.contains(tensor->type()) &&
             tensor->size() == expected_size(i, tensor->type());
    };
    const bool has_zero_points = preparation.has_input(kZeroPoints);
    if (!is_ready(kCodes, Types<uint8_t>{}) || !is_ready(kBlockScales, kScales)) return;
    if (has_zero_points && !is_ready(kZeroPoints, Types<uint8_t, float>{})) return;
    const float* packed = preparation.packed<float>(
        {{kCodes, kBlockScales, kZeroPoints},
         "blocks",
         {format_.depth, format_.columns, format_.block_size, format_.bits}},
        kernels::packed_size(format_, has_zero_points), [&](float* to, Workspace& workspace) {
          const auto weights =
              read_weights(*preparation.unaligned_constant(kCodes), *preparation.constant(kBlockScales),
                           preparation.constant(kZeroPoints), workspace);
          kernels::pack_blocks(format_, weights, to, workspace);
        });
    packed_ = {format_, has_zero_points, packed};
  }

  void run(const Args& args) const {
    Workspace& workspace = args.workspace();
    const int64_t rows = args.output(0).size() / format_.columns;
    const kernels::Epilogue epilogue{args.optional_in<float>(kBias), args.optional_in<float>(kResidual),
                                     activation_};
    kernels::PackedBlocks packed = packed_;
    if (args.input(kCodes).size() == 0) {
      packed = {{0, format_.columns, format_.block_size, format_.bits}, false, nullptr};
    } else if (packed.data == nullptr) {
      const bool has_zero_points = args.has_input(kZeroPoints);
      const auto weights = read_weights(args.input(kCodes), args.input(kBlockScales),
                                        has_zero_points ? &args.input(kZeroPoints) : nullptr, workspace);
      if (args.has_input(kBlockOfRow)) {
        return kernels::gemm(rows, args.in<float>(kA), format_.depth, dequantize_scattered(weights, args),
                             args.out<float>(0), format_.columns, epilogue, workspace);
      }
      packed = kernels::pack_blocks(format_, weights,
                                    workspace.scratch<float>(kernels::packed_size(format_, has_zero_points)),
                                    workspace);
    }
    kernels::int4_gemm(rows, args.in<float>(kA), packed, args.out<float>(0), epilogue, may_round_, workspace);
  }

  double flops(const Args& args) const {
    return 2 * static_cast<double>(args.output(0).size()) * static_cast<double>(format_.depth);
  }

 private:
  int64_t zero_point_bytes() const { return ceil_div(format_.blocks() * format_.bits, 8); }

  int64_t expected_size(int i, ElementType type) const {
    if (i == kCodes) return checked_multiply(block_count_, format_.block_bytes());
    return i == kZeroPoints && type == kUint8 ? format_.columns * zero_point_bytes() : block_count_;
  }

  kernels::BlockWeights read_weights(const Tensor& codes, const Tensor& scales, const Tensor* zero_points,
                                     Workspace& workspace) const {
    kernels::BlockWeights weights{bytes_of(codes), scales.data<float>(), nullptr};
    if (zero_points != nullptr && zero_points->type() == kFloat) {
      weights.zero_points = zero_points->data<float>();
    } else if (zero_points != nullptr) {
      auto* next = workspace.scratch<float>(block_count_);
      weights.zero_points = next;
      const int64_t blocks = format_.blocks();
      for (int64_t column = 0; column < format_.columns; ++column) {
        const uint8_t* bytes = bytes_of(*zero_points) + column * zero_point_bytes();
        for (int64_t block = 0; block < blocks; ++block)
          *next++ = static_cast<float>(code_at(bytes, block, format_.bits));
      }
    }
    return weights;
  }

  /// For the deprecated g_idx, which names the block of each row.
  kernels::PackedMatrix dequantize_scattered(const kernels::BlockWeights& weights, const Args& args) const {
    const auto [depth, columns, block_size, bits] = format_;
    const int64_t blocks = format_.blocks();
    const auto* block_of_row = args.in<int32_t>(kBlockOfRow);
    auto* values = args.workspace().scratch<float>(depth * columns);
    StopChecks checks(args.workspace());
    for (int64_t k = 0; k < depth; ++k) {
      checks.count(30 * columns);
      require(block_of_row[k] >= 0 && block_of_row[k] < blocks, "g_idx holds {}, but there are {} blocks",
              block_of_row[k], int64_t{blocks});
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t block = column * blocks + block_of_row[k];
        const float zero_point =
            weights.zero_points != nullptr ? weights.zero_points[block] : static_cast<float>(1 << (bits - 1));
        const auto code = static_cast<float>(code_at(weights.codes, column * blocks * block_size + k, bits));
        values[k * columns + column] = (code - zero_point) * weights.scales[block];
      }
    }
    return kernels::pack_matrix({values, columns}, depth, columns,
                                args.workspace().scratch<float>(kernels::packed_size(depth, columns)),
                                args.workspace());
  }

  kernels::BlockFormat format_;
  bool may_round_;
  kernels::Activation activation_;
  int64_t block_count_ = 0;
  kernels::PackedBlocks packed_{};
};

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
            const int64_t i = slice % positions.size();
            int64_t position =
                positions.type() == kInt64 ? positions.data<int64_t>()[i] : positions.data<int32_t>()[i];
            if (position < 0) position += view.length;
            float* y = args.out<float>(0) + slice * view.inner;
            if (position < 0 || position >= view.length) {
              std::fill_n(y, view.inner, 0.0F);  // As this operator is specified, unlike Gather.
            } else {
              dequantize(plan, args, (slice / positions.size() * view.length + position) * view.inner,
                         view.inner, y);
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
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<float>(code_at(bytes_of(codes), first + i, bits_));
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

}  // namespace

SARDONYX_OP(microsoft, MatMulNBits, MatMulNBits, .inputs = {3, 6});
SARDONYX_OP(sardonyx, FusedMatMulNBits, MatMulNBits, .inputs = {3, 7});
SARDONYX_OP(microsoft, GatherBlockQuantized, GatherBlockQuantized, .inputs = {3, 4});

}  // namespace sardonyx
