// What the tiles of 8-bit products share: their way through a strip, and how their sums are stored.

#if defined(SARDONYX_KERNELS_GEMM_INT8_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_INT8_PANELS_INL_H_
#undef SARDONYX_KERNELS_GEMM_INT8_PANELS_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_INT8_PANELS_INL_H_
#endif

#include "kernels/gemm/byte_products-inl.h"
#include "kernels/gemm/tile_table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

/// Whether a tile fetches the next panel within its loop. With AVX-512 that is too much to ask for at once.
constexpr bool prefetches(int rows) { return kSet == kAvx512 && rows == 8; }

/// Some rows of a strip, and one of its panels.
struct ByteTile {
  const uint8_t* const* row_starts;
  const int32_t* row_totals;
  std::span<const int64_t> pieces;
  int64_t piece_length;
  BytePanel panel;
  int32_t* sums;
  /// A tile that `prefetches` asks for this line for every 8 of the depth, and then moves it on by the step.
  const char* ahead = nullptr;
  int64_t ahead_step = 0;

  void skip_rows(int64_t count) {
    row_starts += count;
    if (row_totals != nullptr) row_totals += count;
    sums += count * Int8Strip::kSide;
  }
};

/// Calls `body(row, vector)` with the constants of each vector of a tile's results.
template <int kRows, class Body>
HWY_INLINE void for_each_result(const Body& body) {
  for_each_constant<2 * kRows>([&](auto i) SARDONYX_INLINE_LAMBDA {
    body(std::integral_constant<int, i / 2>(), std::integral_constant<int, i % 2>());
  });
}

/// Stores the products with whole codes, `products(row, vector)`, less those with their zero points.
template <int kRows, class Products>
HWY_INLINE void store_centered(const ByteTile& tile, const Products& products) {
  const auto place = [&](int r, int v) { return tile.sums + r * Int8Strip::kSide + v * kLanes; };
  if (tile.row_totals == nullptr) {
    return for_each_result<kRows>(
        [&](auto r, auto v) SARDONYX_INLINE_LAMBDA { hn::Store(products(r, v), kWords, place(r, v)); });
  }
  const Words zero_points[] = {hn::Load(kWords, tile.panel.tail), hn::Load(kWords, tile.panel.tail + kLanes)};
  for_each_constant<kRows>([&](auto r) SARDONYX_INLINE_LAMBDA {
    const Words total = word(tile.row_totals[r]);
    for_each_constant<2>([&](auto v) SARDONYX_INLINE_LAMBDA {
      hn::Store(hn::Sub(products(r, v), hn::Mul(total, zero_points[v])), kWords, place(r, v));
    });
  });
}

/// The sums of an instruction that adds a quad's products to them in place. Few rows keep two sets, for even
/// and odd quads, since each addition must wait for the last.
template <int kRows>
class QuadChains {
 public:
  HWY_INLINE QuadChains() {
    for_each_result<kChains * kRows>([&](auto r, auto v)
                                         SARDONYX_INLINE_LAMBDA { sums_[r][v] = hn::Zero(kWords); });
  }

  HWY_INLINE Words& at(int quad, int r, int v) { return sums_[quad % kChains * kRows + r][v]; }

  HWY_INLINE void store(const ByteTile& tile) {
    store_centered<kRows>(tile, [&](auto r, auto v) SARDONYX_INLINE_LAMBDA {
      return kChains == 1 ? at(0, r, v) : hn::Add(at(0, r, v), at(1, r, v));
    });
  }

 private:
  static constexpr int kChains = kRows <= 2 ? 2 : 1;
  Words sums_[kChains * kRows][2];
};

/// Multiplies a strip's rows by the panel that starts at its `column`, and meanwhile fetches the next.
/// `Method::multiply<kRows>(ByteTile)` is the tile.
template <class Method, int kTileRows>
void multiply_panel(const Int8Strip& strip, int64_t column) {
  static_assert(kTileRows <= 8);
  const PackedBytes& b = strip.b;
  const int64_t first = strip.first_column + column;
  const int64_t next = first + kBytePanelColumns < b.columns ? first + kBytePanelColumns : 0;
  const int64_t tiles = strip.rows / kTileRows;
  const int64_t depth = std::ssize(strip.pieces) * strip.piece_length;
  // With few rows the weights stream as fast as memory gives them, and the processor's own prefetching is
  // best.
  const int64_t share = tiles < 3 ? 0 : depth * kBytePanelColumns / tiles;
  ByteTile tile{strip.row_starts,
                strip.row_totals,
                strip.pieces,
                strip.piece_length,
                b.panel(first / kBytePanelColumns),
                strip.sums + column,
                reinterpret_cast<const char*>(b.panel(next / kBytePanelColumns).words),
                tiles < 3 ? 0 : 8 * kBytePanelColumns / tiles};
  for (int64_t i = 0; i < tiles; ++i, tile.skip_rows(kTileRows), tile.ahead += share) {
    if constexpr (!prefetches(kTileRows)) {
      for (int64_t at = 0; at < share; at += kCacheLine) __builtin_prefetch(tile.ahead + at, 0, 2);
    }
    Method::template multiply<kTileRows>(tile);
  }
  if (strip.rows % kTileRows >= 4) {
    Method::template multiply<4>(tile);
    tile.skip_rows(4);
  }
  const int64_t left = strip.rows % kTileRows % 4;
  if (left == 1) Method::template multiply<1>(tile);
  if (left == 2) Method::template multiply<2>(tile);
  if (left == 3) Method::template multiply<3>(tile);
}

/// For a packing whose panels are all of one kind.
template <class Method, int kTileRows>
void multiply_panels(const Int8Strip& strip) {
  for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) multiply_panel<Method, kTileRows>(strip, j);
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
