#include "ops/quantized/block_matrix.h"

#include <bit>

#include "ops/quantized/codes.h"

namespace sardonyx {
namespace {

constexpr Types<uint8_t> kCodes;
constexpr Types<uint8_t, float> kZeroPoints;

std::span<const float> floats_of(const Tensor* tensor) {
  if (tensor == nullptr || tensor->type() != ElementType::kFloat) return {};
  return {tensor->data<float>(), static_cast<size_t>(tensor->size())};
}

}  // namespace

int read_bits(const Attributes& attributes) {
  const int64_t bits = attributes.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, but is {}", bits);
  return static_cast<int>(bits);
}

void check_block_size(int64_t size) {
  require(size >= 16 && size <= 1 << 20 && std::has_single_bit(static_cast<uint64_t>(size)),
          "block_size must be a power of two between 16 and 2^20, but is {}", size);
}

BlockMatrix::BlockMatrix(const Attributes& attributes, int64_t columns, int first_input)
    : codes_(first_input),
      scales_(first_input + 1),
      zero_points_(first_input + 2),
      packed_{{attributes.integer("K"), columns, attributes.integer("block_size"), read_bits(attributes)}} {
  check_block_size(format().block_size);
  require(format().depth >= 0 && columns >= 0, "K and N must not be negative, but are {} and {}",
          format().depth, columns);
  block_count_ = checked_multiply(columns, format().blocks());
}

void BlockMatrix::infer_product(Inference& node, int bias_input, int output) const {
  node.require_type(0, kScales);
  if (node.has_input(bias_input)) node.require_type(bias_input, kScales);
  Dims shape = node.shape(0);
  require(!shape.empty(), "a product cannot take {}", "scalars");
  unify(shape.back(), format().depth, "the input's last size and K");
  shape.back() = format().columns;
  node.set_shape(output, std::move(shape));
  if (node.has_input(bias_input))
    unify(node.shape(bias_input, 1)[0], format().columns, "the size of the bias and N");
  check(node);
}

void BlockMatrix::check(const Inference& node) const {
  node.require_type(codes_, kCodes);
  node.require_type(scales_, kScales);
  if (node.has_input(zero_points_)) node.require_type(zero_points_, kZeroPoints);
  // Empty weights stand for a projection that is left out.
  if (product(node.shape(codes_)).number() == 0) return;
  for (const int i : {codes_, scales_, zero_points_}) {
    if (!node.has_input(i) || node.type(i) == ElementType::kUndefined) continue;
    require(!differ(product(node.shape(i)), expected_size(i, node.type(i))),
            "input {} must have {} elements, but has the shape {}", i, expected_size(i, node.type(i)),
            node.shape(i));
  }
}

void BlockMatrix::prepare(Preparation& preparation) {
  const auto is_ready = [&](int i, auto types) {
    const Tensor* tensor = preparation.unaligned_constant(i);
    return tensor != nullptr && types.contains(tensor->type()) &&
           tensor->size() == expected_size(i, tensor->type());
  };
  kernels::BlockFormat& format = packed_.format;
  format.has_zero_points = preparation.has_input(zero_points_);
  if (block_count_ == 0 || !is_ready(codes_, kCodes) || !is_ready(scales_, kScales)) return;
  if (format.has_zero_points && !is_ready(zero_points_, kZeroPoints)) return;
  // Packed too, so that a cached model need not keep the scales as they were given.
  using ScaleType = decltype(format.scale_type);
  format.scale_type = *preparation.packed<ScaleType>(
      {{scales_, zero_points_}, "type of scales"}, 1, [&](ScaleType* to, Workspace& /*workspace*/) {
        *to = kernels::narrowest_scale_type(floats_of(preparation.constant(scales_)),
                                            floats_of(preparation.constant(zero_points_)));
      });
  packed_.data = preparation.packed<std::byte>(
      {{codes_, scales_, zero_points_},
       "blocks",
       {format.depth, format.columns, format.block_size, format.bits}},
      kernels::packed_size(format), [&](std::byte* to, Workspace& workspace) {
        const auto weights = read(*preparation.unaligned_constant(codes_), *preparation.constant(scales_),
                                  preparation.constant(zero_points_), workspace);
        kernels::pack_blocks(format, weights, to, workspace);
      });
}

kernels::PackedBlocks BlockMatrix::packed(const Args& args) const {
  if (packed_.data != nullptr) return packed_;
  kernels::BlockFormat format = packed_.format;
  format.has_zero_points = args.has_input(zero_points_);
  if (args.input(codes_).size() == 0) return {{0, format.columns, format.block_size, format.bits}};
  Workspace& workspace = args.workspace();
  return kernels::pack_blocks(format, unpacked(args),
                              workspace.scratch<std::byte>(kernels::packed_size(format)), workspace);
}

kernels::BlockWeights BlockMatrix::unpacked(const Args& args) const {
  return read(args.input(codes_), args.input(scales_),
              args.has_input(zero_points_) ? &args.input(zero_points_) : nullptr, args.workspace());
}

int64_t BlockMatrix::expected_size(int input, ElementType type) const {
  if (input == codes_) return checked_multiply(block_count_, format().block_bytes());
  return input == zero_points_ && type == ElementType::kUint8 ? format().columns * zero_point_bytes()
                                                              : block_count_;
}

kernels::BlockWeights BlockMatrix::read(const Tensor& codes, const Tensor& scales, const Tensor* zero_points,
                                        Workspace& workspace) const {
  kernels::BlockWeights weights{bytes_of(codes), scales.data<float>(), floats_of(zero_points).data()};
  if (zero_points == nullptr || zero_points->type() == ElementType::kFloat) return weights;
  auto* values = workspace.scratch<float>(block_count_);
  const int64_t blocks = format().blocks();
  workspace.parallel_ranges(format().columns, 3 * blocks, [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      const uint8_t* bytes = bytes_of(*zero_points) + column * zero_point_bytes();
      for (int64_t block = 0; block < blocks; ++block)
        values[column * blocks + block] = static_cast<float>(code_at(bytes, block, format().bits));
    }
  });
  weights.zero_points = values;
  return weights;
}

}  // namespace sardonyx
