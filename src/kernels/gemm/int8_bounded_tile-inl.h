// The tile of 8-bit products that adds in 16 bits first, for `Packing::kBoundedQuads`.

#if defined(SARDONYX_KERNELS_GEMM_INT8_BOUNDED_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT8_BOUNDED_TILE_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT8_BOUNDED_TILE_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT8_BOUNDED_TILE_INL_H_
#endif

#include "kernels/gemm/int8_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

template <BytePanel::Kind kKind>
struct BoundedTile {
  template <int kRows>
  static HWY_INLINE void multiply(const ByteTile& tile) {
    const uint8_t* rows[kRows];
    Words sums[kRows][2];
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      rows[r] = tile.row_starts[r];
      sums[r][0] = sums[r][1] = hn::Zero(kWords);
    }
    const int32_t* words = tile.panel.words;
    const char* ahead = tile.ahead;
    for (int64_t k = 0; k < tile.piece_length; k += 8, words += 2 * kBytePanelColumns) {
      if (prefetches(kRows)) __builtin_prefetch(std::exchange(ahead, ahead + tile.ahead_step), 0, 2);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Words first = broadcast_quad(rows[r] + k);
        const Words second = broadcast_quad(rows[r] + k + 4);
        HWY_UNROLL(2)
        for (int v = 0; v < 2; ++v) {
          const Words early = hn::Load(kWords, words + v * kLanes);
          const Words late = hn::Load(kWords, words + kBytePanelColumns + v * kLanes);
          Words& sum = sums[r][v];
          if constexpr (kKind == BytePanel::kPaired) {
            sum =
                accumulate(sum, whole_sums(add_half_sums(half_sums(first, early), half_sums(second, late))));
          } else {
            sum = add_bounded_dot(add_bounded_dot(sum, first, early), second, late);
          }
        }
      }
    }
    HWY_UNROLL(2)
    for (int v = 0; v < 2; ++v) {
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r)
        hn::Store(sums[r][v], kWords, tile.sums + r * Int8Strip::kSide + v * kLanes);
    }
  }
};

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
