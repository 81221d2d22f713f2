// The tiles of 8-bit products.

#include "kernels/gemm/int8_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/tile_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = kBytePanelColumns;
constexpr int64_t kTallTile = 8;  // Takes 32 registers.

enum class Steps { kSingle, kPaired, kDotInstruction };

/// Where a row's bytes lie. Only the tiles of the dot instruction have the registers to follow several
/// pieces.
struct RowLayout {
  std::span<const int64_t> pieces;
  /// A multiple of 8.
  int64_t piece_length;
};

/// Each turn of its loop prefetches `ahead`, and moves that on by `ahead_step`, if the tile is of the tall
/// kind.
template <int kRows, Steps kSteps>
HWY_INLINE void multiply_tile(const uint8_t* const* row_starts, const RowLayout layout,
                              const BytePanel& panel, int32_t* out, const char* ahead = nullptr,
                              int64_t ahead_step = 0) {
  constexpr bool kInstruction = kSteps == Steps::kDotInstruction;
  const uint8_t* rows[kRows];
  Words sums[kRows][2];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    rows[r] = row_starts[r];
    sums[r][0] = sums[r][1] = hn::Zero(kWords);
  }
  const int32_t* words = panel.words;
  for (size_t piece = 0; piece < (kInstruction ? layout.pieces.size() : 1); ++piece) {
    const int64_t start = kInstruction ? layout.pieces[piece] : 0;
    for (int64_t k = start; k < start + layout.piece_length; k += 8, words += 2 * kPanelColumns) {
      if constexpr (kRows == kTallTile) __builtin_prefetch(std::exchange(ahead, ahead + ahead_step), 0, 2);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Words first = broadcast_quad(rows[r] + k);
        const Words second = broadcast_quad(rows[r] + k + 4);
        HWY_UNROLL(2)
        for (int v = 0; v < 2; ++v) {
          const Words early = hn::Load(kWords, words + v * kLanes);
          const Words late = hn::Load(kWords, words + kPanelColumns + v * kLanes);
          Words& sum = sums[r][v];
          if constexpr (kSteps == Steps::kPaired) {
            sum =
                accumulate(sum, whole_sums(add_half_sums(half_sums(first, early), half_sums(second, late))));
          } else {
            sum = add_dot<kInstruction>(add_dot<kInstruction>(sum, first, early), second, late);
          }
        }
      }
    }
  }
  HWY_UNROLL(2)
  for (int v = 0; v < 2; ++v) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) hn::Store(sums[r][v], kWords, out + r * Int8Strip::kSide + v * kLanes);
  }
}

/// Multiplies a block's rows by one panel, and meanwhile fetches the `next`.
template <int kTileRows, Steps kSteps>
void multiply_panel(const uint8_t* const* rows, int64_t row_count, const RowLayout layout,
                    const BytePanel panel, const int32_t* next, int32_t* sums) {
  static_assert(kTileRows <= kTallTile);
  const int64_t tiles = row_count / kTileRows;
  const int64_t depth = std::ssize(layout.pieces) * layout.piece_length;
  // With few rows the weights stream as fast as memory gives them, and the processor's own prefetching is
  // best.
  const int64_t share = tiles < 3 ? 0 : depth * kPanelColumns / tiles;
  const int64_t step = tiles < 3 ? 0 : 8 * kPanelColumns / tiles;
  const auto* ahead = reinterpret_cast<const char*>(next);
  for (int64_t tile = 0; tile < tiles;
       ++tile, rows += kTileRows, sums += kTileRows * Int8Strip::kSide, ahead += share) {
    if constexpr (kTileRows != kTallTile) {
      for (int64_t at = 0; at < share; at += kCacheLine) __builtin_prefetch(ahead + at, 0, 2);
    }
    multiply_tile<kTileRows, kSteps>(rows, layout, panel, sums, ahead, step);
  }
  if (row_count % kTileRows >= 4) {
    multiply_tile<4, kSteps>(rows, layout, panel, sums);
    rows += 4;
    sums += 4 * Int8Strip::kSide;
  }
  const int64_t left = row_count % kTileRows % 4;
  if (left == 1) multiply_tile<1, kSteps>(rows, layout, panel, sums);
  if (left == 2) multiply_tile<2, kSteps>(rows, layout, panel, sums);
  if (left == 3) multiply_tile<3, kSteps>(rows, layout, panel, sums);
}

template <int kTileRows, Packing kPacking>
void multiply_panels(const Int8Strip& strip) {
  const PackedBytes& b = strip.b;
  for (int64_t j = 0; j < strip.columns; j += kPanelColumns) {
    const int64_t column = strip.first_column + j;
    const BytePanel panel = b.panel(column / kPanelColumns);
    if (panel.kind == BytePanel::kWide) continue;
    const BytePanel next = b.panel(column + kPanelColumns < b.columns ? column / kPanelColumns + 1 : 0);
    const auto multiply = kPacking == kQuads ? multiply_panel<kTileRows, Steps::kDotInstruction>
                          : panel.kind == BytePanel::kPaired ? multiply_panel<kTileRows, Steps::kPaired>
                                                             : multiply_panel<kTileRows, Steps::kSingle>;
    multiply(strip.row_starts, strip.rows, {strip.pieces, strip.piece_length}, panel, next.words,
             strip.sums + j);
  }
}

}  // namespace

void multiply_u8s8(const Int8Strip& strip) { multiply_panels<tile_named("u8s8").rows, kBoundedQuads>(strip); }

#if HWY_TARGET == HWY_AVX3
void multiply_u8s8_vnni(const Int8Strip& strip) {
  multiply_panels<tile_named("u8s8_vnni").rows, kQuads>(strip);
}
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& int8_tile() { return SARDONYX_DISPATCH(best_tile<Operands::kU8S8>)(); }

}  // namespace sardonyx::kernels
#endif
