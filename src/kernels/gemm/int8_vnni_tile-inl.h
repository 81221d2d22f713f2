// The tile of 8-bit products for VNNI, with AVX2 or AVX-512, and for WebAssembly's dot product.
//
// Only int8_tiles.cc includes it, and not for every set, which the usual guard cannot follow.

#include "kernels/gemm/int8_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// With `kSignedRows`, the bytes of the rows lose 128 first.
template <bool kSignedRows = false>
struct VnniTile {
  template <int kRows>
  static HWY_NOINLINE void multiply(const ByteTile& tile) {
    const uint8_t* rows[kRows];
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA { rows[r] = tile.row_starts[r]; });
    QuadChains<kRows> sums;
    const int32_t* words = tile.panel.words;
    const char* ahead = tile.ahead;
    for (int64_t k : tile.pieces) {
      for (const int64_t end = k + tile.piece_length; k < end; k += 8) {
        if (prefetches(kRows)) __builtin_prefetch(std::exchange(ahead, ahead + tile.ahead_step), 0, 2);
        for_each_constant<2>([&](auto quad) SARDONYX_INLINE_LAMBDA {
          const Words left = hn::Load(kWords, words);
          const Words right = hn::Load(kWords, words + kLanes);
          words += kBytePanelColumns;
          for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
            Words values = broadcast_quad(rows[r] + k + 4 * quad);
            if constexpr (kSignedRows) values = hn::Xor(values, word(static_cast<int32_t>(0x80808080)));
            sums.at(quad, r, 0) = add_dot(sums.at(quad, r, 0), values, left);
            sums.at(quad, r, 1) = add_dot(sums.at(quad, r, 1), values, right);
          });
        });
      }
    }
    sums.store(tile);
  }
};

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
