#pragma once

// Products of 8-bit matrices, with int32 sums that are exact on every instruction set.
//
// The quick way to multiply bytes adds neighbouring products in 16 bits, which can overflow. It cannot if the
// positive weights of such a sum total at most 128, and the negative ones too, and trained weights nearly
// always do. So packing keeps what fits, and moves the excess to a short list of extra steps.

#include <span>

#include "base/workspace.h"
#include "kernels/gemm/gemm.h"
#include "kernels/vector/quantize.h"

namespace sardonyx::kernels {

/// One value for each row or column, one for all if `stride` is 0, or none if `data` is null.
template <class T>
struct PerIndex {
  const T* data = nullptr;
  int64_t stride = 1;

  T value_or(int64_t index, T absent) const { return data != nullptr ? data[index * stride] : absent; }
  PerIndex from(int64_t first) const { return {data != nullptr ? data + first * stride : nullptr, stride}; }
};

/// A right-hand side as the model has it.
struct ByteWeights {
  Matrix<uint8_t> codes;
  int64_t depth;
  int64_t columns;
  bool is_signed;
  /// For each column, of the codes' type.
  PerIndex<uint8_t> zero_points;
};

/// Two vectors of columns. A step holds four consecutive weights of each, less their zero point.
struct BytePanel {
  /// The steps in order; then the extra steps of the first vector, and those of the second.
  const int32_t* words;
  /// Where along the depth each extra step applies.
  const int32_t* extra_offsets;
  int32_t extra_counts[2];
  /// Whether two steps fit into 16 bits together.
  bool paired;
};

/// A view of packed weights. The bytes themselves hold offsets from their start, so they may lie anywhere.
struct PackedBytes {
  struct Header {
    int64_t depth;
    int64_t columns;
    int64_t column_sums;
    /// Of a `PanelHeader` for each panel, or of the taps.
    int64_t body;
  };
  struct PanelHeader {
    int64_t words;
    int64_t extra_offsets;
    int32_t extra_counts[2];
    int64_t paired;
  };

  /// `packed` is aligned to a cache line.
  explicit PackedBytes(const std::byte* packed)
      : data(packed),
        depth(at<Header>(0)->depth),
        columns(at<Header>(0)->columns),
        column_sums(at<int32_t>(at<Header>(0)->column_sums)) {}

  /// Of what `pack_bytes` has packed.
  BytePanel panel(int64_t i) const {
    const PanelHeader& header = at<PanelHeader>(at<Header>(0)->body)[i];
    return {at<int32_t>(header.words),
            at<int32_t>(header.extra_offsets),
            {header.extra_counts[0], header.extra_counts[1]},
            header.paired != 0};
  }
  /// Of what `pack_depthwise_bytes` has packed.
  const int32_t* taps() const { return at<int32_t>(at<Header>(0)->body); }

  const std::byte* data;
  int64_t depth;
  int64_t columns;
  const int32_t* column_sums;

 private:
  template <class T>
  const T* at(int64_t offset) const {
    return reinterpret_cast<const T*>(data + offset);
  }
};

/// For `int8_gemm` and for `int8_depthwise`. The result lies in the workspace's scratch memory.
std::span<const std::byte> pack_bytes(const ByteWeights& weights, Workspace& workspace);
std::span<const std::byte> pack_depthwise_bytes(const ByteWeights& weights, Workspace& workspace);

/// A left-hand side of uint8 codes. Row `i` starts at `starts[i]`, or at `i * stride` if `starts` is null. It
/// is made of equally long pieces at these distances from its start, such as the lines of a window.
struct ByteRows {
  static constexpr int64_t kOnePiece[] = {0};

  const uint8_t* data;
  int64_t count;
  int64_t stride = 0;
  const int64_t* starts = nullptr;
  std::span<const int64_t> pieces = kOnePiece;
  PerIndex<uint8_t> zero_points = {};

  const uint8_t* row(int64_t i) const { return data + (starts != nullptr ? starts[i] : i * stride); }
};

/// Where the sums go, and what is done to them first.
struct IntegerOutput {
  enum class Kind {
    kSums,    ///< int32: `sum + integer_bias`.
    kFloats,  ///< `activation(that * row_scale * column_scale + bias + residual)`.
    kCodes,   ///< The same without a residual, quantised to 8 bits.
  };

  Kind kind;
  void* data;
  int64_t stride;
  const int32_t* integer_bias = nullptr;
  PerIndex<float> row_scales = {};
  PerIndex<float> column_scales = {};
  Epilogue epilogue = {};
  Quantization quantization = {};
};

void int8_gemm(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output, Workspace& workspace);

/// Column `j` of the result is the sum over the pieces `k` of their byte `j`, times weight `(k, j)`.
void int8_depthwise(const ByteRows& a, const PackedBytes& b, const IntegerOutput& output,
                    Workspace& workspace);

}  // namespace sardonyx::kernels
