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
enum class Operands { kF32F32, kF32F16, kF32Bf16, kU8S8, kF32Q4, kF32Q8, kS8Q4, kS8Q8 };

/// How the weights lie in a panel, which is as wide as the tile.
enum class Packing {
  kFloats,      ///< `PackedMatrix`.
  kHalfFloats,  ///< `PackedHalves`.
  kQuads,       ///< `PackedBytes`, whole and signed, for an instruction that adds four products in 32 bits.
  kUnsignedQuads,  ///< The same, unsigned.
  kOctets,         ///< Whole and signed, with two quads of each column side by side.
  kBoundedQuads,   ///< Signed, and split so that 16-bit sums cannot overflow.
  kWideQuads,      ///< Unsigned, in panels that are all wide.
  kBlocks,         ///< `PackedBlocks`.
};

/// How a tile of bytes reads its rows.
enum class RowOrder {
  kJoined,  ///< Each in one piece, which may take a copy.
  kPieces,  ///< Where they lie, even in several pieces.
  kPairs,   ///< From a copy in which two rows take turns, 8 bytes each.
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
  const void* next_b;
  FloatOutput output;
  bool next_b_has_halves = false;
};

/// Of one segment. `b` is `halves` here, and `panel_stride` counts those.
struct HalfStrip : F32Strip {
  const uint16_t* halves;
  /// Room for one panel as floats.
  float* widened;
};

struct PackedBytes;

struct Int8Strip {
  /// The most rows and columns. Their sums stay in the first-level cache until they are finished.
  static constexpr int64_t kSide = 64;

  /// In pairs, a last row is its own partner.
  const uint8_t* const* row_starts;
  int64_t rows;
  /// Where each row's bytes lie from its start: just 0, unless the order is `kPieces`.
  std::span<const int64_t> pieces;
  /// A multiple of 8.
  int64_t piece_length;
  /// Of each row's bytes, if whole codes have zero points.
  const int32_t* row_totals;

  const PackedBytes& b;
  int64_t first_column;
  int64_t columns;
  /// Aligned rows of `kSide`, which take whole panels.
  int32_t* sums;
};

struct PackedBlocks;

/// Of one block of a row.
struct BlockFactors {
  /// What a rounded value of 1 stands for.
  float scale;
  /// What a zero point in the middle of the codes' range adds to a product with the bare codes.
  float offset;
};

/// The rows are padded to whole blocks, and lie in groups of the tile's rows, the last of which may be
/// smaller. Those of a group take turns: `kStep` values each, and one block's factors each.
/// In `RowOrder::kPairs`, a step of two rows has the first and third quads of each, and then the others.
struct Int4Strip {
  static constexpr int64_t kStep = 16;

  /// int8; or floats, divided by their code's place value in its word.
  const void* values;
  const BlockFactors* factors;
  int64_t rows;

  const PackedBlocks& b;
  int64_t first_column;
  int64_t panels;
  /// For each panel, rows as wide as it. The tile adds to them.
  float* totals;
  /// Where the caller will write those, for prefetching.
  const float* result;
  int64_t result_stride;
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
  std::variant<Code<F32Strip>, Code<HalfStrip>, Code<Int8Strip>, Code<Int4Strip>> code;
  RowOrder row_order = RowOrder::kJoined;

  template <class Strip>
  void multiply(const Strip& strip) const {
    (*std::get_if<Code<Strip>>(&code))(strip);
  }
};

// The tiles that `active_features()` select. They are separate functions so that a build links only those of
// the operands that it uses.

const Tile& f32_tile();
const Tile& half_tile(Operands operands);
const Tile& int8_tile();
/// For any operands with blocks.
const Tile& int4_tile(Operands operands);

}  // namespace sardonyx::kernels
