// The table of tiles, compiled once for each instruction set: see docs/contributors/adding-a-kernel.md.

#if defined(SARDONYX_KERNELS_GEMM_TILE_TABLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_KERNELS_GEMM_TILE_TABLE_INL_H_
#undef SARDONYX_KERNELS_GEMM_TILE_TABLE_INL_H_
#else
#define SARDONYX_KERNELS_GEMM_TILE_TABLE_INL_H_
#endif

#include "kernels/simd/simd-inl.h"

#if HWY_ARCH_WASM
#include "kernels/simd/wasm_features.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {

void multiply_f32(const F32Strip& strip);
void multiply_f32f16(const HalfStrip& strip);
void multiply_f32bf16(const HalfStrip& strip);
void multiply_u8s8(const Int8Strip& strip);
void multiply_u8s8_vnni(const Int8Strip& strip);
void multiply_u8s8_dot(const Int8Strip& strip);
void multiply_u8s8_sdot(const Int8Strip& strip);
void multiply_u8s8_i8mm(const Int8Strip& strip);
void multiply_f32q4(const Int4Strip& strip);
void multiply_f32q8(const Int4Strip& strip);
void multiply_s8q4(const Int4Strip& strip);
void multiply_s8q8(const Int4Strip& strip);
void multiply_s8q4_vnni(const Int4Strip& strip);
void multiply_s8q8_vnni(const Int4Strip& strip);
void multiply_s8q4_dot(const Int4Strip& strip);
void multiply_s8q8_dot(const Int4Strip& strip);
void multiply_s8q4_i8mm(const Int4Strip& strip);
void multiply_s8q8_i8mm(const Int4Strip& strip);

/// What this instruction set needs by itself.
inline constexpr CpuFeatures kSet = HWY_TARGET == HWY_AVX3 ? kAvx512 : HWY_TARGET == HWY_AVX2 ? kAvx2 : 0;
inline constexpr CpuFeatures kVnni = kSet | (kSet == kAvx512 ? kAvx512Vnni : kAvxVnni);
inline constexpr CpuFeatures kI8mm = kNeonDot | kNeonI8mm;

// A float tile's sums, one row of its panel and one broadcast element fill the 16 or 32 registers.
inline constexpr int64_t kF32Vectors = kSet == kAvx512 || HWY_ARCH_ARM_A64 || kLanes == 1 ? 4 : 2;
inline constexpr int64_t kF32Rows = kLanes == 1 ? 3 : 6;
inline constexpr int64_t kInt8Rows = kSet == kAvx512 ? 8 : 4;
inline constexpr int64_t kVnniRows = kSet == kAvx512 ? 8 : 6;
// All tiles for codes in blocks read the same panels.
inline constexpr int kBlockVectors = 2;
inline constexpr int64_t kBlockColumns = kBlockVectors * kLanes;
inline constexpr int64_t kRoundedRows = kSet == kAvx512 || HWY_ARCH_ARM_A64 ? 6
                                        : kSet == kAvx2                     ? 5
                                        : HWY_ARCH_WASM                     ? 4
                                                                            : 2;

/// From the multiply-adds, and the weights of a single row, that vectors of 8 lanes get through in a cycle.
constexpr Tile::Cost per_cycle(double multiply_adds, double weights) {
  return {kSlowdown / multiply_adds, kSlowdown / weights};
}

using enum Operands;
using enum Packing;
using enum RowOrder;

/// Operands get the first of their tiles whose features the processor has.
// clang-format off
inline constexpr Tile kTiles[] = {
  // name       operands  features  rows          columns               packing         cost                code                order
  {"f32",       kF32F32,  kSet,     kF32Rows,     kF32Vectors * kLanes, kFloats,        per_cycle(16, 4),   multiply_f32},
  {"f32f16",    kF32F16,  kSet,     kF32Rows,     kF32Vectors * kLanes, kHalfFloats,    per_cycle(16, 6),   multiply_f32f16},
  {"f32bf16",   kF32Bf16, kSet,     kF32Rows,     kF32Vectors * kLanes, kHalfFloats,    per_cycle(16, 6),   multiply_f32bf16},
  {"f32q4",     kF32Q4,   kSet,     1,            kBlockColumns,        kBlocks,        per_cycle(8, 8),    multiply_f32q4},
  {"f32q8",     kF32Q8,   kSet,     1,            kBlockColumns,        kBlocks,        per_cycle(8, 8),    multiply_f32q8},
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  {"u8s8_vnni", kU8S8,    kVnni,    kVnniRows,    2 * kLanes,           kQuads,         per_cycle(56, 9),   multiply_u8s8_vnni, kPieces},
  {"s8q4_vnni", kS8Q4,    kVnni,    kRoundedRows, kBlockColumns,        kBlocks,        per_cycle(48, 14),  multiply_s8q4_vnni},
  {"s8q8_vnni", kS8Q8,    kVnni,    kRoundedRows, kBlockColumns,        kBlocks,        per_cycle(48, 7),   multiply_s8q8_vnni},
#endif
#ifdef __wasm_relaxed_simd__
  {"u8s8_dot",   kU8S8, kWasmVnni,          5,            2 * kLanes,    kBoundedQuads, per_cycle(56, 9),   multiply_u8s8_dot,  kPieces},
  {"u8s8_sdot",  kU8S8, kWasmSignedDot,     5,            2 * kLanes,    kQuads,        per_cycle(56, 9),   multiply_u8s8_sdot, kPieces},
  {"u8s8_pairs", kU8S8, kWasmUnsignedPairs, kInt8Rows,    2 * kLanes,    kBoundedQuads, per_cycle(28, 9),   multiply_u8s8},
  {"s8q4_dot",   kS8Q4, kWasmQuickDot,      kRoundedRows, kBlockColumns, kBlocks,       per_cycle(48, 14),  multiply_s8q4_dot},
  {"s8q8_dot",   kS8Q8, kWasmQuickDot,      kRoundedRows, kBlockColumns, kBlocks,       per_cycle(24, 7),   multiply_s8q8_dot},
#endif
#if HWY_ARCH_ARM_A64
  {"u8s8_i8mm", kU8S8,    kI8mm,    8,            2 * kLanes,           kOctets,        per_cycle(128, 18), multiply_u8s8_i8mm, kPairs},
  {"s8q4_i8mm", kS8Q4,    kI8mm,    8,            kBlockColumns,        kBlocks,        per_cycle(80, 28),  multiply_s8q4_i8mm, kPairs},
  {"s8q8_i8mm", kS8Q8,    kI8mm,    8,            kBlockColumns,        kBlocks,        per_cycle(80, 14),  multiply_s8q8_i8mm, kPairs},
  {"u8s8_dot",  kU8S8,    kNeonDot, 8,            2 * kLanes,           kUnsignedQuads, per_cycle(64, 18),  multiply_u8s8_dot,  kPieces},
  {"s8q4_dot",  kS8Q4,    kNeonDot, 8,            kBlockColumns,        kBlocks,        per_cycle(48, 28),  multiply_s8q4_dot},
  {"s8q8_dot",  kS8Q8,    kNeonDot, 8,            kBlockColumns,        kBlocks,        per_cycle(48, 14),  multiply_s8q8_dot},
  {"u8s8",      kU8S8,    kSet,     kInt8Rows,    2 * kLanes,           kUnsignedQuads, per_cycle(16, 9),   multiply_u8s8,      kPieces},
#elif HWY_ARCH_WASM
  {"u8s8",      kU8S8,    kSet,     kInt8Rows,    2 * kLanes,           kWideQuads,     per_cycle(20, 9),   multiply_u8s8},
#else
  {"u8s8",      kU8S8,    kSet,     kInt8Rows,    2 * kLanes,           kBoundedQuads,  per_cycle(28, 9),   multiply_u8s8},
#endif
  {"s8q4",      kS8Q4,    kSet,     kRoundedRows, kBlockColumns,        kBlocks,        per_cycle(32, 14),  multiply_s8q4},
  {"s8q8",      kS8Q8,    kSet,     kRoundedRows, kBlockColumns,        kBlocks,        per_cycle(15, 7),   multiply_s8q8},
};
// clang-format on

/// For a tile's code, which takes its shape from its row.
consteval Tile tile_named(std::string_view name) { return *std::ranges::find(kTiles, name, &Tile::name); }

/// Code that serves one packing, or one order of rows, is compiled only where a tile needs it.
consteval bool has_tile_for(Packing packing) {
  return std::ranges::count(kTiles, packing, &Tile::packing) > 0;
}
consteval bool has_tile_for(RowOrder order) {
  return std::ranges::count(kTiles, order, &Tile::row_order) > 0;
}

/// Taken out at compile time, so that the code of other operands is not linked.
template <Operands kOperands>
inline constexpr auto kTilesFor = [] {
  std::array<Tile, std::ranges::count(kTiles, kOperands, &Tile::operands)> tiles{};
  std::ranges::copy_if(kTiles, tiles.begin(), [](const Tile& tile) { return tile.operands == kOperands; });
  return tiles;
}();

template <Operands kOperands>
const Tile& best_tile() {
  constexpr auto& kCandidates = kTilesFor<kOperands>;
  static_assert(kCandidates.back().features == kSet, "the last tile must run wherever its set does");
  const Tile* tile = kCandidates.data();
  while (tile != &kCandidates.back() && !may_use(tile->features)) ++tile;
  return *tile;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
