// The tiles of 8-bit products that this architecture has.

#include "kernels/gemm/int8_gemm.h"
#include "kernels/gemm/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gemm/int8_tiles.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/int8_panels-inl.h"

#if HWY_ARCH_ARM_A64
#include "kernels/gemm/int8_arm_tiles-inl.h"
#else
#include "kernels/gemm/int8_bounded_tile-inl.h"
#endif
#if defined(SARDONYX_X86) || defined(__wasm_relaxed_simd__)
#include "kernels/gemm/int8_vnni_tile-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

#if HWY_ARCH_ARM_A64
void multiply_u8s8(const Int8Strip& strip) { multiply_panels<WideningTile, tile_named("u8s8").rows>(strip); }
void multiply_u8s8_dot(const Int8Strip& strip) {
  multiply_panels<DotTile, tile_named("u8s8_dot").rows>(strip);
}
void multiply_u8s8_i8mm(const Int8Strip& strip) {
  multiply_panels<MatrixTile, tile_named("u8s8_i8mm").rows>(strip);
}
#else
void multiply_u8s8(const Int8Strip& strip) {
  constexpr int kRows = tile_named("u8s8").rows;
  for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) {
    const BytePanel::Kind kind = strip.b.panel((strip.first_column + j) / kBytePanelColumns).kind;
    if (kind == BytePanel::kPaired) multiply_panel<BoundedTile<BytePanel::kPaired>, kRows>(strip, j);
    if (kind == BytePanel::kSingle) multiply_panel<BoundedTile<BytePanel::kSingle>, kRows>(strip, j);
  }
}
#endif

#ifdef SARDONYX_X86
void multiply_u8s8_vnni(const Int8Strip& strip) {
  multiply_panels<VnniTile<>, tile_named("u8s8_vnni").rows>(strip);
}
#endif

#ifdef __wasm_relaxed_simd__
void multiply_u8s8_dot(const Int8Strip& strip) {
  for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) {
    if (strip.b.panel((strip.first_column + j) / kBytePanelColumns).kind != BytePanel::kWide)
      multiply_panel<VnniTile<>, tile_named("u8s8_dot").rows>(strip, j);
  }
}

void multiply_u8s8_sdot(const Int8Strip& strip) {
  const Words depth = word(static_cast<int32_t>(std::ssize(strip.pieces) * strip.piece_length));
  for (int64_t j = 0; j < strip.columns; j += kBytePanelColumns) {
    const BytePanel panel = strip.b.panel((strip.first_column + j) / kBytePanelColumns);
    if (panel.kind == BytePanel::kWide) continue;
    multiply_panel<VnniTile<true>, tile_named("u8s8_sdot").rows>(strip, j);
    // Each sum still lacks 128 times its column's codes.
    for (int64_t lane = 0; lane < kBytePanelColumns; lane += kLanes) {
      const Words codes = hn::Add(hn::Load(kWords, strip.b.column_sums + strip.first_column + j + lane),
                                  hn::Mul(depth, hn::Load(kWords, panel.tail + lane)));
      for (int64_t r = 0; r < strip.rows; ++r) {
        int32_t* sums = strip.sums + r * Int8Strip::kSide + j + lane;
        hn::Store(hn::Add(hn::Load(kWords, sums), hn::ShiftLeft<7>(codes)), kWords, sums);
      }
    }
  }
}
#endif

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

const Tile& int8_tile() { return SARDONYX_DISPATCH(best_tile<Operands::kU8S8>)(); }

}  // namespace sardonyx::kernels
#endif
