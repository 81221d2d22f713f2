// The float tile.

#include <utility>

#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/f32_tile.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/f32_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_WASM && !defined(__wasm_relaxed_simd__)
/// A product that is not fused needs a register of its own.
constexpr int kMostRows = kTileRows - 1;
#else
constexpr int kMostRows = kTileRows;
#endif

template <int kRows, int kVectors>
HWY_INLINE void accumulate(const float* const (&a)[kRows], int64_t k, const float* b,
                           Floats (&sums)[kRows][kVectors]) {
  Floats weights[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(kF32, b + v * kLanes);
  SARDONYX_EACH_SUM sums[r][v] = hn::MulAdd(splat(a[r][k]), weights[v], sums[r][v]);
}

#if HWY_ARCH_WASM
/// WebAssembly has no prefetch, and adds only a constant to an address for nothing. So each row's pointer
/// moves.
template <int kRows, int kVectors>
HWY_INLINE void accumulate_strip(const F32Strip& strip, const Cursor& tile, Floats (&sums)[kRows][kVectors]) {
  const float* b = tile.b;
  const float* a[kRows];
  const auto take_steps = [&](int count) __attribute__((always_inline)) {
    HWY_UNROLL(4)
    for (int k = 0; k < count; ++k) accumulate(a, k, b + k * kPanelWidth, sums);
    HWY_UNROLL(16)
    for (const float*& row : a) row = opaque(row + count);
    return opaque(b + count * kPanelWidth);
  };
  for (int64_t segment = 0; segment < strip.segments; ++segment) {
    HWY_UNROLL(16)
    for (int r = 0; r < kRows; ++r) a[r] = tile.row_starts[r] + strip.segment_offsets[segment];
    const float* end = b + strip.segment_length * kPanelWidth;
    const float* rest = end - strip.segment_length % 4 * kPanelWidth;
    while (b != rest) b = take_steps(4);
    while (b != end) b = take_steps(1);
  }
}
#endif

/// The register tile. It reads the left-hand rows where they lie: packing them would cost more than it saves.
template <int kRows, int kVectors>
HWY_INLINE void multiply_tile(const F32Strip& strip, Cursor& tile) {
  Floats sums[kRows][kVectors];
  SARDONYX_EACH_SUM sums[r][v] = hn::Zero(kF32);
#if HWY_ARCH_WASM
  accumulate_strip(strip, tile, sums);
#else
  const float* a[kRows];
  const float* addend = strip.output.epilogue.residual;
  const float* result = (addend != nullptr ? addend : strip.output.c) + tile.offset;
  HWY_UNROLL(16)
  for (int r = 0; r < kRows; ++r) {
    a[r] = tile.row_starts[r];
    // The results' lines then arrive while the sums are formed.
    if (r > 0) result = opaque(result + strip.output.stride);
    __builtin_prefetch(result);
  }
  const float* b = tile.b;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  int64_t segment = 0;
  do {
    int64_t k = opaque(&strip)->segment_offsets[segment];
    const int64_t last = k + strip.segment_length - 1;
    for (; k < last; k = opaque(k + 2), b = opaque(b + 2 * kPanelWidth)) {
      HWY_UNROLL(4)
      for (int64_t line = 0; line < kPanelWidth * 4; line += kCacheLine) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch = opaque(prefetch + prefetch_step);
      }
      accumulate(a, k, b, sums);
      accumulate(a, k + 1, b + kPanelWidth, sums);
    }
    if (k == last) {
      accumulate(a, k, b, sums);
      b += kPanelWidth;
    }
  } while (++segment < strip.segments);
  tile.prefetch = prefetch;
#endif
  finish(*opaque(&strip), *opaque(&tile), sums);
}

/// `count` tiles, one below the other.
template <int kRows, int kVectors>
void multiply_tiles(const F32Strip& strip, Cursor& tile, int64_t count) {
  for (; count > 0; --count) {
    multiply_tile<kRows, kVectors>(strip, tile);
    tile.row_starts += kRows;
    tile.offset += kRows * strip.output.stride;
  }
}

/// For one or two rows, a tile across several panels: enough sums to hide the latency of a multiply-add, and
/// enough streams to draw the memory's bandwidth. The hardware follows those better than explicit prefetches.
template <int kRows, int kPanels>
void multiply_wide_tile(const F32Strip& strip, const Cursor& tile) {
  constexpr int kVectors = kPanels * kPanelVectors;
  Floats sums[kRows][kVectors];
  SARDONYX_EACH_SUM sums[r][v] = hn::Zero(kF32);
  const float* b = tile.b;
  const int64_t panel_stride = strip.panel_stride;
  for (int64_t segment = 0; segment < strip.segments; ++segment) {
    const float* a[kRows];
    for (int r = 0; r < kRows; ++r) a[r] = strip.row_starts[r] + strip.segment_offsets[segment];
    for (int64_t k = 0; k < strip.segment_length; ++k, b += kPanelWidth) {
      SARDONYX_EACH_SUM {
        const float* weights = b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes;
        sums[r][v] = hn::MulAdd(splat(a[r][k]), hn::Load(kF32, weights), sums[r][v]);
      }
    }
  }
  finish(strip, tile, sums);
}

using TileFunction = void (*)(const F32Strip&, Cursor&, int64_t);

template <size_t... kIndex>
constexpr std::array<TileFunction, sizeof...(kIndex)> tile_functions(std::index_sequence<kIndex...>) {
  return {&multiply_tiles<kIndex % kMostRows + 1, kIndex / kMostRows + 1>...};
}

/// Returns the first column that it leaves undone.
template <int kRows, int kPanels>
int64_t multiply_few_rows(const F32Strip& strip) {
  constexpr int64_t kWidth = kPanels * kPanelWidth;
  int64_t column = 0;
  for (; column + kWidth - kLanes < strip.columns; column += kWidth) {
    multiply_wide_tile<kRows, kPanels>(
        strip,
        {strip.row_starts, column, column, strip.b + column / kPanelWidth * strip.panel_stride, nullptr, 0});
  }
  activate_columns(strip, 0, std::min(column, strip.columns));
  return column;
}

}  // namespace

void multiply_f32(const F32Strip& strip) {
  static constexpr auto kByShape = tile_functions(std::make_index_sequence<kMostRows * kPanelVectors>());
  int64_t column = 0;
  if (strip.rows == 1) column = multiply_few_rows<1, 8 / kPanelVectors>(strip);
  if (strip.rows == 2) column = multiply_few_rows<2, 2>(strip);

  // Rows are dealt out evenly, since a last tile of one or two would take nearly as long as a full one.
  const int64_t tiles = ceil_div(strip.rows, kMostRows);
  const int64_t least_rows = strip.rows / tiles;
  const int64_t larger_tiles = strip.rows % tiles;
  // A single tile fetches half of the next panel, not every other line of it, and the hardware the rest.
  constexpr int64_t kLine = std::min<int64_t>(kCacheLine, kPanelWidth * 4);
  const int64_t prefetch_step = std::min(kLine, ceil_div(strip.next_b_has_halves ? kLine : 2 * kLine, tiles));
  for (; column < strip.columns; column += kPanelWidth) {
    const int64_t end = std::min(column + kPanelWidth, strip.columns);
    const float* b = strip.b + column / kPanelWidth * strip.panel_stride;
    const void* next = end < strip.columns ? b + strip.panel_stride : strip.next_b;
    const TileFunction* by_rows = kByShape.data() + (end - column - 1) / kLanes * kMostRows;
    Cursor tile{strip.row_starts, column, column, b, static_cast<const char*>(next), prefetch_step};
    if (larger_tiles > 0) by_rows[least_rows](strip, tile, larger_tiles);
    by_rows[least_rows - 1](strip, tile, tiles - larger_tiles);
    activate_columns(strip, column, end);
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& f32_tile() { return SARDONYX_DISPATCH(best_tile<Operands::kF32F32>)(); }

}  // namespace sardonyx::kernels
#endif
