#pragma once

// Weights that are quantised in blocks, in the form of com.microsoft's MatMulNBits.

#include "graph/attributes.h"
#include "graph/kernel.h"
#include "kernels/gemm/int4_gemm.h"

namespace sardonyx {

/// The attribute `bits`.
int read_bits(const Attributes& attributes);
void check_block_size(int64_t size);

/// Code `i` of bytes that are filled from their low bits. One of 3 bits may lie in two bytes.
inline int code_at(const uint8_t* bytes, int64_t i, int bits) {
  const uint8_t* first = bytes + i * bits / 8;
  const int shift = static_cast<int>(i * bits % 8);
  return (first[0] | (shift + bits > 8 ? first[1] << 8 : 0)) >> shift & ((1 << bits) - 1);
}

/// Three inputs in a row, the codes, the scales and optional zero points, which the attributes `K`,
/// `block_size` and `bits` describe.
class BlockMatrix {
 public:
  BlockMatrix(const Attributes& attributes, int64_t columns, int first_input);

  const kernels::BlockFormat& format() const { return packed_.format; }

  void check(const Inference& node) const;
  /// Checks as much, and gives `output` the shape of the product of input 0 with these weights.
  void infer_product(Inference& node, int bias_input, int output) const;

  /// Packs the weights, if they are constant.
  void prepare(Preparation& preparation);
  /// What has been prepared; or else the same, in scratch memory.
  kernels::PackedBlocks packed(const Args& args) const;
  /// For weights that have not been prepared.
  kernels::BlockWeights unpacked(const Args& args) const;

 private:
  int64_t zero_point_bytes() const { return ceil_div(format().blocks() * format().bits, 8); }
  int64_t expected_size(int input, ElementType type) const;
  kernels::BlockWeights read(const Tensor& codes, const Tensor& scales, const Tensor* zero_points,
                             Workspace& workspace) const;

  int codes_;
  int scales_;
  int zero_points_;
  kernels::PackedBlocks packed_;
  int64_t block_count_ = 0;
};

}  // namespace sardonyx
