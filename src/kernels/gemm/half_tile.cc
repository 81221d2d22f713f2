// The tiles of float16 and bfloat16 weights. The first tile of rows widens them in registers, and leaves the
// floats, a panel at a time, for the float tile to serve the other rows.

#include "kernels/gemm/half_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/half_tile.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/f32_tile-inl.h"
#include "kernels/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

static_assert(tile_named("f32f16").columns == kPanelWidth && tile_named("f32bf16").columns == kPanelWidth);

/// In halves: how far ahead of its use each panel is fetched.
constexpr int64_t kPrefetchDistance = 512;

/// The strip's first rows and `kPanels` panels from `column` on. With `kKeeps` it leaves the panel's floats
/// in `widened`; the stores hide behind the multiply-adds.
template <auto kLoad, int kRows, int kPanels, bool kKeeps = false>
void multiply_tile(const HalfStrip& strip, int64_t column) {
  constexpr int kVectors = kPanels * kPanelVectors;
  Floats sums[kRows][kVectors];
  SARDONYX_EACH_SUM sums[r][v] = hn::Zero(kF32);
  const float* a[kRows];
  HWY_UNROLL(16)
  for (int r = 0; r < kRows; ++r) a[r] = strip.row_starts[r] + strip.segment_offsets[0];
  const int64_t panel_stride = strip.panel_stride;
  const uint16_t* b = strip.halves + column / kPanelWidth * panel_stride;
  float* widened = strip.widened;
  for (int64_t k = 0, depth = strip.segment_length; k < depth;
       ++k, b += kPanelWidth, widened += kPanelWidth) {
    Floats weights[kVectors];
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) {
      const uint16_t* from = b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes;
      if (v % kPanelVectors * kLanes * 2 % kCacheLine == 0) __builtin_prefetch(from + kPrefetchDistance);
      weights[v] = kLoad(from);
      if constexpr (kKeeps) store(weights[v], widened + v * kLanes);
      // One row's weights are as many as its sums, and do not all fit beside them.
      if constexpr (kRows == 1) sums[0][v] = hn::MulAdd(splat(a[0][k]), weights[v], sums[0][v]);
    }
    if constexpr (kRows > 1) {
      SARDONYX_EACH_SUM sums[r][v] = hn::MulAdd(splat(a[r][k]), weights[v], sums[r][v]);
    }
  }
  finish(strip, {strip.row_starts, column, column, nullptr, nullptr, 0}, sums);
}

using TileFunction = void (*)(const HalfStrip&, int64_t column);

/// Whether `panels` from `column` on have a result in each of their vectors.
bool fills(const HalfStrip& strip, int64_t column, int64_t panels) {
  return column + panels * kPanelWidth - kLanes < strip.columns;
}

/// For a single tile of rows. Returns the first column that it leaves undone.
template <auto kLoad>
int64_t multiply_few_rows(const HalfStrip& strip) {
  // One or two rows take several panels, for enough sums to hide the latency of a multiply-add.
  constexpr int kPanelsOfOne = 8 / kPanelVectors;
  static constexpr TileFunction kByRows[] = {multiply_tile<kLoad, 1, kPanelsOfOne>,
                                             multiply_tile<kLoad, 2, 2>,
                                             multiply_tile<kLoad, 3, 1>,
                                             multiply_tile<kLoad, std::min(4, kTileRows), 1>,
                                             multiply_tile<kLoad, std::min(5, kTileRows), 1>,
                                             multiply_tile<kLoad, kTileRows, 1>};
  const int64_t panels = strip.rows == 1 ? kPanelsOfOne : strip.rows == 2 ? 2 : 1;
  int64_t column = 0;
  for (; fills(strip, column, panels); column += panels * kPanelWidth) kByRows[strip.rows - 1](strip, column);
  activate_columns(strip, 0, std::min(column, strip.columns));
  return column;
}

/// Leaves a panel's floats in `widened`. Returns how many rows it has multiplied meanwhile.
template <auto kLoad>
int64_t widen_panel(const HalfStrip& strip, int64_t column) {
  // In WebAssembly, the constants of a conversion do not fit in the registers beside a tile's sums.
  if (HWY_ARCH_WASM || strip.rows <= kTileRows || !fills(strip, column, 1)) {
    const uint16_t* halves = strip.halves + column / kPanelWidth * strip.panel_stride;
    const uint16_t* end = halves + strip.segment_length * kPanelWidth;
    for (float* to = strip.widened; halves != end; halves += kLanes, to += kLanes) store(kLoad(halves), to);
    return 0;
  }
  // As in the float tile, rows are dealt out evenly, which fills the first tile to within two.
  static constexpr TileFunction kByRows[] = {multiply_tile<kLoad, kTileRows - 2, 1, true>,
                                             multiply_tile<kLoad, kTileRows - 1, 1, true>,
                                             multiply_tile<kLoad, kTileRows, 1, true>};
  const int64_t rows = ceil_div(strip.rows, ceil_div(strip.rows, kTileRows));
  kByRows[rows - (kTileRows - 2)](strip, column);
  F32Strip done = strip;
  done.rows = rows;
  activate_columns(done, column, std::min(column + kPanelWidth, strip.columns));
  return rows;
}

template <auto kLoad>
void multiply_halves(const HalfStrip& strip) {
  F32Strip rest = strip;
  rest.b = strip.widened;
  rest.next_b_has_halves = true;
  for (int64_t column = strip.rows <= kTileRows ? multiply_few_rows<kLoad>(strip) : 0; column < strip.columns;
       column += kPanelWidth) {
    const int64_t done = widen_panel<kLoad>(strip, column);
    rest.row_starts = strip.row_starts + done;
    rest.rows = strip.rows - done;
    rest.columns = std::min(kPanelWidth, strip.columns - column);
    rest.next_b = strip.halves + (column / kPanelWidth + 1) * strip.panel_stride;
    rest.output = strip.output.at(done, column);
    multiply_f32(rest);
  }
}

}  // namespace

void multiply_f32f16(const HalfStrip& strip) { multiply_halves<load_float16>(strip); }
void multiply_f32bf16(const HalfStrip& strip) { multiply_halves<load_bfloat16>(strip); }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& half_tile(Operands operands) {
  return operands == Operands::kF32F16 ? SARDONYX_DISPATCH(best_tile<Operands::kF32F16>)()
                                       : SARDONYX_DISPATCH(best_tile<Operands::kF32Bf16>)();
}

}  // namespace sardonyx::kernels
#endif
