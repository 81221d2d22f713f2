#pragma once

// Products of 8-bit matrices, with int32 sums that are exact on every instruction set.
//
// An instruction that adds its products in 32 bits, as with VNNI and on Arm, takes the codes whole. What
// their zero points add to a result is the row's total times the column's zero point, and is taken away at
// the end.
//
// Without one, the quick way to multiply bytes adds neighbouring products in 16 bits, which can overflow. It
// cannot if the positive weights of such a sum total at most 128, and the negative ones too, and trained
// weights nearly always do. So packing keeps what fits, and lists the excess column by column. That list is
// worked off with a row in each lane, since its entries lie at other depths in every column. Where it would
// be long, as for evenly spread codes, the panel keeps its codes as they are, and is multiplied in 16 bits.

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
  /// What they are packed for. The excess costs as much for one row as for a vector of rows.
  enum class Use { kAnyRows, kManyRows, kOneProduct } use = Use::kAnyRows;
};

/// Two vectors of columns. A step holds four consecutive weights of each.
struct BytePanel {
  enum Kind : int64_t {
    kSingle,  ///< The weights less their zero point, as far as a step's sums fit into 16 bits.
    kPaired,  ///< The same, as far as those of two steps fit together.
    kWide,    ///< The codes, unsigned.
    kWhole,   ///< The codes, as the tile's `Packing` says.
  };

  Kind kind;
  const int32_t* words;
  /// The zero points of a wide or whole panel. Of any other, the rounds of excess of the first vector and
  /// then of the second. A round has four weights for each column, and then for each the step's number times
  /// the lanes.
  const int32_t* tail;
  int32_t rounds[2];
};

/// A view of packed weights. The bytes themselves hold offsets from their start, so they may lie anywhere.
struct PackedBytes {
  struct Header {
    int64_t depth;
    int64_t columns;
    int64_t column_sums;
    /// Of a `PanelHeader` for each panel, or of the taps.
    int64_t body;
    /// How many panels have an excess, how many are wide, and how many are whole with a zero point.
    int64_t with_excess = 0;
    int64_t wide = 0;
    int64_t off_center = 0;
  };
  struct PanelHeader {
    BytePanel::Kind kind;
    int64_t words;
    int64_t tail;
    int32_t rounds[2];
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
    return {header.kind,
            at<int32_t>(header.words),
            at<int32_t>(header.tail),
            {header.rounds[0], header.rounds[1]}};
  }
  bool has_excess() const { return at<Header>(0)->with_excess > 0; }
  bool has_wide_panels() const { return at<Header>(0)->wide > 0; }
  bool needs_row_totals() const { return at<Header>(0)->off_center > 0; }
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

/// A block of such rows, as a tile reads them.
struct BlockRows {
  const uint8_t* const* starts;
  int64_t count;
  std::span<const int64_t> pieces;
  /// A multiple of 8.
  int64_t piece_length;

  int64_t steps() const { return std::ssize(pieces) * piece_length / 4; }
};

struct Int8Strip;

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
