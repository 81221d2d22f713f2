#include "ops/experts/quantized_layer.h"

#include <array>

#include "graph/attributes.h"
#include "ops/quantized/block_matrix.h"
#include "ops/quantized/codes.h"
#include "ops/required_shape.h"
#include "tensor/shapes.h"

namespace sardonyx {
namespace {

/// Twice the 4-bit floats, which makes them integers.
constexpr std::array kDoubledFloats = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// Where CUTLASS keeps a 4-bit code: four columns take turns every 64 rows, which are shuffled in 32s.
int64_t place_in_cutlass_tiles(int64_t row, int64_t column, int64_t depth) {
  const int64_t shuffled = row % 8 / 2 * 8 + row % 2 * 4 + row % 32 / 8;
  return column / 4 * 4 * depth + row / 64 * 256 + column % 4 * 64 + row % 64 / 32 * 32 + shuffled;
}

}  // namespace

/// One expert's matrix, on its way to being packed.
class QuantizedLayer::Expert {
 public:
  /// `input` gives a null pointer for what the node leaves out.
  Expert(const QuantizedLayer& layer, FunctionRef<const Tensor*(int)> input, int64_t expert)
      : layer_(layer),
        sizes_(layer.sizes(input(layer.inputs_.codes)->shape(), input(layer.inputs_.scales)->shape())) {
    const Tensor& codes = *input(layer.inputs_.codes);
    codes_ = bytes_of(codes) + expert * (codes.size() / sizes_.experts);
    // A scale for a whole column is repeated for each of its blocks.
    const int64_t block_size = sizes_.blocks > 1         ? layer.given_block_size(sizes_)
                               : sizes_.depth % 128 == 0 ? 128
                                                         : 32;
    format_ = {sizes_.depth, sizes_.columns, block_size,
               layer.holds_floats_ ? 8
               : layer.bits_ == 3  ? 4
                                   : layer.bits_};

    std::vector<float> given(sizes_.columns * sizes_.blocks);
    read_floats(*input(layer.inputs_.scales), expert * std::ssize(given), std::ssize(given), given.data());
    const float factor =
        layer.holds_floats_ ? input(layer.inputs_.global_scales)->data<float>()[expert] / 2 : 1;
    scales_ = for_each_block(
        [&](int64_t column, int64_t block) { return given[column * sizes_.blocks + block] * factor; });
    format_.scale_type = kernels::narrowest_scale_type(scales_);

    const Tensor* zero_points = input(layer.inputs_.zero_points);
    format_.has_zero_points = zero_points != nullptr;
    if (zero_points == nullptr) return;
    const uint8_t* bytes = bytes_of(*zero_points) + expert * (zero_points->size() / sizes_.experts);
    zero_points_ = for_each_block([&](int64_t column, int64_t block) {
      return static_cast<float>(widened(
          zero_points->rank() == 2 ? code_at(bytes, column, layer.bits_)
                                   : code_at(bytes + column * zero_points->shape()[2], block, layer.bits_)));
    });
  }

  const kernels::BlockFormat& format() const { return format_; }

  kernels::PackedBlocks pack(std::byte* to, Workspace& workspace) const {
    const ScratchScope scope(workspace);
    const bool is_plain = layer_.layout_ == Layout::kColumns && format_.bits == layer_.bits_ &&
                          format_.depth % format_.block_size == 0;
    const kernels::BlockWeights weights = {is_plain ? codes_ : rewritten(workspace), scales_.data(),
                                           format_.has_zero_points ? zero_points_.data() : nullptr};
    return kernels::pack_blocks(format_, weights, to, workspace);
  }

 private:
  std::vector<float> for_each_block(FunctionRef<float(int64_t column, int64_t given_block)> value) const {
    const int64_t blocks = format_.blocks();
    std::vector<float> values(sizes_.columns * blocks);
    for (int64_t column = 0; column < sizes_.columns; ++column) {
      for (int64_t block = 0; block < blocks; ++block)
        values[column * blocks + block] = value(column, sizes_.blocks > 1 ? block : 0);
    }
    return values;
  }

  /// A code of the format's width, as far from the middle of its range.
  int widened(int code) const {
    return (layer_.holds_floats_ ? kDoubledFloats[code] : code - (1 << (layer_.bits_ - 1))) +
           (1 << (format_.bits - 1));
  }

  const uint8_t* rewritten(Workspace& workspace) const {
    const int64_t depth = sizes_.depth;
    const int64_t column_bytes = format_.blocks() * format_.block_bytes();
    auto* codes = workspace.scratch<uint8_t>(sizes_.columns * column_bytes);
    workspace.parallel_ranges(sizes_.columns, 10 * depth, [&](int64_t begin, int64_t end) {
      for (int64_t column = begin; column < end; ++column) {
        uint8_t* to = codes + column * column_bytes;
        std::fill_n(to, column_bytes, 0);
        for (int64_t row = 0; row < depth; ++row) {
          const int64_t place = layer_.layout_ == Layout::kColumns ? column * depth + row
                                : layer_.layout_ == Layout::kRows
                                    ? row * sizes_.columns + column
                                    : place_in_cutlass_tiles(row, column, depth);
          const int code = widened(code_at(codes_, place, layer_.bits_));
          to[row * format_.bits / 8] |= static_cast<uint8_t>(code << row * format_.bits % 8);
        }
      }
    });
    return codes;
  }

  const QuantizedLayer& layer_;
  Sizes sizes_;
  const uint8_t* codes_;
  kernels::BlockFormat format_;
  std::vector<float> scales_;
  std::vector<float> zero_points_;
};

QuantizedLayer::QuantizedLayer(const Attributes& attributes, std::string_view own_bits, const Inputs& inputs)
    : inputs_(inputs), block_size_(attributes.integer("block_size", 0)) {
  enum class Kind { kIntegers, kMxFloats, kNvFloats, kBytesOfFloats, kRoundedRows };
  const Kind kind =
      attributes.choice("quant_type", {"int", "fp4", "nvfp4", "fp8", "wfp4afp8"}, Kind::kIntegers);
  if (kind > Kind::kNvFloats)
    fail(ErrorCode::kNotImplemented, "{} is for GPUs; export the model for the CPU", "a quant_type with fp8");
  holds_floats_ = kind != Kind::kIntegers;
  if (holds_floats_) block_size_ = kind == Kind::kMxFloats ? 32 : 16;
  if (block_size_ > 0) check_block_size(block_size_);
  const int64_t bits = attributes.integer(own_bits, attributes.integer("expert_weight_bits", 4));
  const bool is_prepacked = attributes.integer("weights_prepacked", -1) == 1;
  layout_ = holds_floats_ == is_prepacked ? Layout::kColumns
            : holds_floats_               ? Layout::kRows
                                          : Layout::kCutlassTiles;
  require(
      bits == 4 || (!holds_floats_ && !is_prepacked && (bits == 2 || bits == 3 || bits == 8)),
      "the experts' weights have {} bits, but must have 4, or as integers that are not prepacked 2, 3 or 8",
      bits);
  bits_ = static_cast<int>(bits);
}

QuantizedLayer::Sizes QuantizedLayer::sizes(const Shape& codes, const Shape& scales) const {
  require(codes.size() == 3 && (scales.size() == 2 || scales.size() == 3) && element_count(scales) > 0,
          "weights of the shape {} do not go with scales of the shape {}", codes, scales);
  return {scales[0], checked_multiply(checked_multiply(codes[1], codes[2]), 8) / bits_ / scales[1], scales[1],
          scales.size() == 3 ? scales[2] : 1};
}

int64_t QuantizedLayer::given_block_size(const Sizes& sizes) const {
  return block_size_ > 0 ? block_size_ : sizes.depth / sizes.blocks;
}

QuantizedLayer::Sizes QuantizedLayer::check(const Inference& node) const {
  node.require_type(inputs_.codes, Types<uint8_t>{});
  const ElementType scale_type = node.type(inputs_.scales);
  require(scale_type == ElementType::kUndefined || (is_float(scale_type) && bits_of(scale_type) <= 32),
          "the scales cannot have the type {}", scale_type);
  const Shape codes = to_numbers(node.shape(inputs_.codes));
  const Sizes found = sizes(codes, to_numbers(node.shape(inputs_.scales)));
  const auto [experts, depth, columns, blocks] = found;
  require(codes[0] == experts && depth > 0 && depth * bits_ % 8 == 0 &&
              codes[1] * codes[2] == depth * bits_ / 8 * columns,
          "weights of the shape {} do not go with scales of the shape {}", codes, node.shape(inputs_.scales));
  if (blocks > 1) {
    check_block_size(given_block_size(found));
    require(blocks == ceil_div(depth, given_block_size(found)), "{} rows do not make {} blocks of {}", depth,
            blocks, given_block_size(found));
  }
  require(layout_ != Layout::kCutlassTiles || (depth % 64 == 0 && columns % 4 == 0),
          "prepacked weights come in tiles of 64 x 4, but these are {} x {}", depth, columns);
  if (holds_floats_) {
    node.require_type(inputs_.global_scales, Types<float>{});
    require_shape(node, inputs_.global_scales, "the global scales", {experts});
  }
  if (node.has_input(inputs_.zero_points)) {
    require(!holds_floats_, "4-bit floats cannot have zero points");
    node.require_type(inputs_.zero_points, Types<uint8_t>{});
    require_shape(node, inputs_.zero_points, "the zero points",
                  node.rank(inputs_.zero_points) == 2 && blocks == 1
                      ? Dims{experts, ceil_div(columns * bits_, 8)}
                      : Dims{experts, columns, ceil_div(blocks * bits_, 8)});
  }
  return found;
}

void QuantizedLayer::prepare(Preparation& preparation) {
  std::vector sources = {inputs_.codes, inputs_.scales, inputs_.zero_points};
  if (holds_floats_) sources.push_back(inputs_.global_scales);
  const auto input = [&](int i) {
    return i == inputs_.codes ? preparation.unaligned_constant(i) : preparation.constant(i);
  };
  if (!preparation.has_input(inputs_.codes)) return;
  for (int64_t i = 0; i < input(inputs_.codes)->shape()[0]; ++i) {
    const Expert expert(*this, input, i);
    const WeightKey key = {sources,
                           "expert's blocks",
                           {i, bits_, block_size_, holds_floats_ ? 1 : 0, static_cast<int64_t>(layout_)}};
    const auto fill = [&](std::byte* to, Workspace& workspace) { expert.pack(to, workspace); };
    packed_.push_back(
        {expert.format(), preparation.packed<std::byte>(key, kernels::packed_size(expert.format()), fill)});
  }
}

kernels::PackedBlocks QuantizedLayer::packed(const Args& args, int64_t expert) const {
  if (!packed_.empty()) return packed_[expert];
  const Expert given(*this, [&](int i) { return args.has_input(i) ? &args.input(i) : nullptr; }, expert);
  return given.pack(args.workspace().scratch<std::byte>(kernels::packed_size(given.format())),
                    args.workspace());
}

}  // namespace sardonyx
