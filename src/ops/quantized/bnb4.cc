// MatMulBnb4: a product with weights in bitsandbytes' 4-bit formats, which are decoded as they are used.

#include <algorithm>
#include <array>
#include <bit>

#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matrix_vector.h"

namespace sardonyx {
namespace {

using Levels = std::array<float, 16>;

/// Floats of 4 bits, as shares of the largest.
constexpr Levels kFp4 = [] {
  constexpr float kMagnitudes[] = {0, 0.0625F, 8, 12, 4, 6, 2, 3};
  Levels levels = {};
  for (int code = 0; code < 16; ++code) levels[code] = kMagnitudes[code % 8] / (code < 8 ? 12.0F : -12.0F);
  return levels;
}();

/// Quantiles of the normal distribution.
constexpr Levels kNf4 = {-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                         -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
                         0.44070983F,   0.562617F,   0.72295684F,  1.0F};

/// The weights as one series of codes, two to a byte and the high one first, with a scale for each block.
struct Codes {
  const uint8_t* bytes;
  const float* scales;
  int64_t block_size;
  const Levels& levels;

  void decode(int64_t first, int64_t count, float* to) const {
    for (int64_t at = first, end = first + count; at < end;) {
      const float scale = scales[at / block_size];
      Levels scaled;
      for (size_t code = 0; code < scaled.size(); ++code) scaled[code] = levels[code] * scale;
      const int64_t stop = std::min(end, (at / block_size + 1) * block_size);
      if (at % 2 == 1) *to++ = scaled[bytes[at++ / 2] & 15];
      for (const uint8_t* pair = bytes + at / 2; at + 1 < stop; at += 2, ++pair) {
        *to++ = scaled[*pair >> 4];
        *to++ = scaled[*pair & 15];
      }
      if (at < stop) *to++ = scaled[bytes[at++ / 2] >> 4];
    }
  }
};

struct MatMulBnb4 {
  enum Input { kA, kCodes, kScales };
  /// Up to this many rows meet the decoded weights without those being packed.
  static constexpr int64_t kFewRows = 4;

  bool transposed;
  int64_t depth;
  int64_t columns;
  int64_t block_size;
  int64_t format;

  explicit MatMulBnb4(const Attributes& attributes)
      : transposed(attributes.flag("transB", true)),
        depth(attributes.integer(transposed ? "K" : "N")),
        columns(attributes.integer(transposed ? "N" : "K")),
        block_size(attributes.integer("block_size")),
        format(attributes.integer("quant_type")) {
    require(depth > 0 && columns > 0, "K and N must be positive");
    require(block_size >= 16 && std::has_single_bit(static_cast<uint64_t>(block_size)),
            "block_size must be a power of two from 16 on, but is {}", block_size);
    require(format == 0 || format == 1, "quant_type must be 0 (FP4) or 1 (NF4), but is {}", format);
  }

  void infer(Inference& node) const {
    node.require_type(kA, Types<float>{});
    node.require_type(kCodes, Types<uint8_t>{});
    node.require_same_type(kA, kScales);
    Dims shape = node.shape(kA);
    require(!shape.empty(), "A must not be a scalar");
    unify(shape.back(), depth, "the last size of A and the depth of the weights");
    shape.back() = columns;
    node.set_shape(0, std::move(shape));
    const Dim weights = Dim(depth) * columns;
    unify(product(node.shape(kCodes)), ceil_div(weights, 2), "the bytes of B and those that K and N need");
    unify(product(node.shape(kScales)), ceil_div(weights, block_size), "the numbers of absmax and of blocks");
  }

  void multiply_few(const Codes& codes, int64_t rows, const Args& args) const {
    constexpr int64_t kGroup = 8;
    const auto multiply = [&](int64_t begin, int64_t end, Workspace& local) {
      auto* decoded = local.scratch<float>(kGroup * depth);
      for (int64_t first = begin * kGroup; first < std::min(end * kGroup, columns); first += kGroup) {
        const int64_t count = std::min(kGroup, columns - first);
        codes.decode(first * depth, count * depth, decoded);
        for (int64_t row = 0; row < rows; ++row) {
          kernels::dot_rows({decoded, depth, count, depth}, args.in<float>(kA) + row * depth,
                            args.out<float>(0) + row * columns + first);
        }
      }
    };
    args.workspace().parallel_ranges(ceil_div(columns, kGroup), 2 * kGroup * depth, multiply);
  }

  void run(const Args& args) const {
    const Codes codes{args.in<uint8_t>(kCodes), args.in<float>(kScales), block_size,
                      format == 0 ? kFp4 : kNf4};
    const int64_t rows = args.input(kA).size() / depth;
    if (transposed && rows <= kFewRows) return multiply_few(codes, rows, args);
    const auto pack = [&](int64_t first, int64_t count, Workspace& local) {
      auto* decoded = local.scratch<float>(count * depth);
      if (transposed) codes.decode(first * depth, count * depth, decoded);
      for (int64_t k = 0; !transposed && k < depth; ++k)
        codes.decode(k * columns + first, count, decoded + k * count);
      return kernels::pack_matrix({decoded, transposed ? 1 : count, transposed ? depth : 1}, depth, count,
                                  local.scratch<float>(kernels::packed_size(depth, count)));
    };
    constexpr int64_t kGroupFloats = 24 << 10;
    kernels::gemm_packing({rows, columns, depth}, args.in<float>(kA), depth,
                          round_up(kGroupFloats / depth + 1, kernels::panel_width()), pack,
                          {args.out<float>(0), columns}, args.workspace());
  }

  double flops(const Args& args) const {
    return 2.0 * static_cast<double>(args.input(kA).size()) * static_cast<double>(columns);
  }
};

}  // namespace

SARDONYX_OP(microsoft, MatMulBnb4, MatMulBnb4, .inputs = {3, 3});

}  // namespace sardonyx
