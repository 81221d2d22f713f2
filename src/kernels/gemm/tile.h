#pragma once

// A tile, or microkernel, keeps a few rows and columns of sums in registers while it goes down the depth. Its
// code covers one strip of the result with such tiles. tile_table-inl.h lists them.

#include <span>
#include <string_view>
#include <variant>

#include "kernels/gemm/gemm.h"
#include "kernels/simd/isa.h"

namespace sardonyx::kernels {

/// The types of the rows and of the weights. Q4 and Q8 are codes with a scale for each block.
enum class Operands { kF32F32, kU8S8, kF32Q4, kF32Q8, kS8Q4 };

/// How the weights lie in a panel, which is as wide as the tile.
enum class Packing {
  kFloats,        ///< `PackedMatrix`.
  kQuads,         ///< `PackedBytes`, for an instruction that adds four products in 32 bits.
  kBoundedQuads,  ///< The same, split so that 16-bit sums cannot overflow.
  kBlocks,        ///< `PackedBlocks`.
};

struct F32Strip {
  const float* const* row_starts;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t segment_length;

  /// The first panel, from the first row of this part of the depth.
  const float* b;
  int64_t panel_stride;
  int64_t columns;
  /// What will be multiplied after the last panel, for prefetching.
  const float* next_b;
  FloatOutput output;
};

struct PackedBytes;

struct Int8Strip {
  /// The most rows and columns. Their sums stay in the first-level cache until they are finished.
  static constexpr int64_t kSide = 64;

  const uint8_t* const* row_starts;
  int64_t rows;
  /// Where each row's bytes lie from its start: just 0, unless the tile `follows_pieces`.
  std::span<const int64_t> pieces;
  /// A multiple of 8.
  int64_t piece_length;

  const PackedBytes& b;
  int64_t first_column;
  int64_t columns;
  /// Aligned rows of `kSide`, which take whole panels.
  int32_t* sums;
};

/// The sizes of `PackedBlocks`. A line has one float or word for each column of a panel.
struct BlockLayout {
  int64_t blocks;
  /// In each block: a line of scales, perhaps one of zero points, and `words` lines of codes.
  int64_t header_lines;
  int64_t words;
  /// The zero point, if there is no line of them.
  float middle;
};

/// A row, padded to whole blocks.
struct BlockRow {
  /// Floats divided by their code's place value in its word; or, beside `bytes`, each block's scale.
  float* values;
  /// Of each block.
  float* sums;
  /// Of each eight, those that meet the codes in low halves of bytes come first.
  int8_t* bytes;
};

/// At most one panel wide.
struct Int4Strip {
  const BlockRow* row_starts;
  int64_t rows;
  int64_t first_block;

  /// The panel from `first_block` on. The layout counts the blocks of this part of the depth.
  const float* b;
  BlockLayout layout;
  int64_t columns;
  FloatOutput output;
};

struct Tile {
  template <class Strip>
  using Code = void (*)(const Strip&);

  /// In processor cycles. With few rows, the time goes into reading the weights.
  struct Cost {
    double multiply_add;
    double weight;
  };

  std::string_view name;
  Operands operands;
  CpuFeatures features;
  int64_t rows;
  int64_t columns;
  Packing packing;
  Cost cost;
  std::variant<Code<F32Strip>, Code<Int8Strip>, Code<Int4Strip>> code;
  /// Whether it reads a row of bytes that lies in several pieces. Other tiles are given a joined copy.
  bool follows_pieces = false;

  template <class Strip>
  void multiply(const Strip& strip) const {
    (*std::get_if<Code<Strip>>(&code))(strip);
  }
};

// The tiles that `active_features()` select. They are separate functions so that a build links only those of
// the operands that it uses.

const Tile& f32_tile();
const Tile& int8_tile();
/// For any operands with blocks.
const Tile& int4_tile(Operands operands);

}  // namespace sardonyx::kernels
