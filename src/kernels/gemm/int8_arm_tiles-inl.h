// The tiles of 8-bit products for 64-bit Arm. None of their instructions can overflow.

#if defined(SARDONYX_KERNELS_GEMM_INT8_ARM_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT8_ARM_TILES_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT8_ARM_TILES_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT8_ARM_TILES_INL_H_
#endif

#include "kernels/gemm/arm_bytes-inl.h"
#include "kernels/gemm/int8_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// Calls `body(k, length)` for each 16 of the depth from `k` on, and for the 8 that may be left.
template <class Body>
HWY_INLINE void for_each_stretch(int64_t k, int64_t length, const Body& body) {
  for (const int64_t end = k + (length & -16); k != end; k += 16) body(k, std::integral_constant<int, 16>());
  if (length % 16 != 0) body(k, std::integral_constant<int, 8>());
}

/// Without extensions: products of unsigned bytes fit 16 bits, and neighbours are added as they are widened.
/// Each column then has two lanes.
struct WideningTile {
  template <int kRows>
  static HWY_NOINLINE void multiply(const ByteTile& tile) {
    const uint8_t* rows[kRows];
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA { rows[r] = tile.row_starts[r]; });
    uint32x4_t low[kRows][2];
    uint32x4_t high[kRows][2];
    for_each_result<kRows>([&](auto r, auto v)
                               SARDONYX_INLINE_LAMBDA { low[r][v] = high[r][v] = vdupq_n_u32(0); });
    const int32_t* words = tile.panel.words;
    for (int64_t k : tile.pieces) {
      for (const int64_t end = k + tile.piece_length; k != end; k += 4, words += kBytePanelColumns) {
        for_each_result<kRows>([&](auto r, auto v) SARDONYX_INLINE_LAMBDA {
          const uint8x16_t values = vreinterpretq_u8_s32(broadcast_quad(rows[r] + k).raw);
          const uint8x16_t codes = vreinterpretq_u8_s32(vld1q_s32(words + v * kLanes));
          low[r][v] = vpadalq_u16(low[r][v], vmull_u8(vget_low_u8(values), vget_low_u8(codes)));
          high[r][v] = vpadalq_u16(high[r][v], vmull_high_u8(values, codes));
        });
      }
    }
    store_centered<kRows>(tile, [&](auto r, auto v) SARDONYX_INLINE_LAMBDA {
      return Words(vreinterpretq_s32_u32(vpaddq_u32(low[r][v], high[r][v])));
    });
  }
};

/// The dot product has no form for mixed signs, so the weights are unsigned like the rows. Those are read
/// where they lie, 16 bytes at a time, and the instruction picks each quad out of them.
struct DotTile {
  template <int kRows>
  static HWY_NOINLINE void multiply(const ByteTile& tile) {
    const uint8_t* rows[kRows];
    for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA { rows[r] = tile.row_starts[r]; });
    QuadChains<kRows> sums;
    const int32_t* words = tile.panel.words;
    for (const int64_t piece : tile.pieces) {
      for_each_stretch(piece, tile.piece_length, [&](int64_t k, auto length) SARDONYX_INLINE_LAMBDA {
        const hn::CappedTag<uint8_t, length> bytes;
        hn::Vec<decltype(bytes)> values[kRows];
        for_each_constant<kRows>([&](auto r)
                                     SARDONYX_INLINE_LAMBDA { values[r] = hn::LoadU(bytes, rows[r] + k); });
        for_each_constant<length / 4>([&](auto quad) SARDONYX_INLINE_LAMBDA {
          const Words codes[] = {hn::Load(kWords, words), hn::Load(kWords, words + kLanes)};
          words += kBytePanelColumns;
          for_each_result<kRows>([&](auto r, auto v) SARDONYX_INLINE_LAMBDA {
            add_dot_by_lane<Signs::kNeither, decltype(quad)::value>(sums.at(quad, r, v), codes[v], values[r]);
          });
        });
      });
    }
    sums.store(tile);
  }
};

/// An instruction multiplies a pair of rows by a pair of columns. A single row is paired with itself, and
/// meets the same vectors of weights in dot products, which some cores run twice as often.
struct MatrixTile {
  template <int kRows>
  static HWY_NOINLINE void multiply(const ByteTile& tile) {
    constexpr int kPairs = (kRows + 1) / 2;
    constexpr int kColumnPairs = kBytePanelColumns / 2;
    const uint8_t* pairs[kPairs];
    Words sums[kPairs][kColumnPairs];
    for_each_constant<kPairs>([&](auto p) SARDONYX_INLINE_LAMBDA {
      pairs[p] = tile.row_starts[2 * p];
      for_each_constant<kColumnPairs>([&](auto c) SARDONYX_INLINE_LAMBDA { sums[p][c] = hn::Zero(kWords); });
    });
    const int32_t* words = tile.panel.words;
    for_each_stretch(0, tile.piece_length, [&](int64_t k, auto length) SARDONYX_INLINE_LAMBDA {
      for_each_constant<length / 8>([&](auto octet) SARDONYX_INLINE_LAMBDA {
        Words codes[kColumnPairs];
        for_each_constant<kColumnPairs>(
            [&](auto c) SARDONYX_INLINE_LAMBDA { codes[c] = hn::Load(kWords, words + c * kLanes); });
        for_each_constant<kPairs>([&](auto p) SARDONYX_INLINE_LAMBDA {
          const Words values = load_quads(pairs[p] + 2 * k + 16 * octet, kLanes);
          for_each_constant<kColumnPairs>([&](auto c) SARDONYX_INLINE_LAMBDA {
            kRows == 1 ? add_mixed_dot(sums[p][c], values, codes[c])
                       : add_matrix_product(sums[p][c], values, codes[c]);
          });
        });
        words += 2 * kBytePanelColumns;
      });
    });
    store_centered<kRows>(tile, [&](auto r, auto v) SARDONYX_INLINE_LAMBDA {
      const Words left = sums[r / 2][2 * v];
      const Words right = sums[r / 2][2 * v + 1];
      if constexpr (kRows == 1) return add_neighbors(left, right);
      return r % 2 == 0 ? hn::ConcatLowerLower(kWords, right, left)
                        : hn::ConcatUpperUpper(kWords, right, left);
    });
  }
};

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
