#include "tile_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tile_list.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/gemm/tile_table-inl.h"

#if HWY_ONCE
namespace sardonyx::kernels {

std::vector<Tile> runnable_tiles(CpuFeatures features) {
  const std::span<const Tile> tables[] = {
      HWY_STATIC_DISPATCH(kTiles),
#if SARDONYX_TARGET_AVX2
      N_AVX2::kTiles,
#endif
#if SARDONYX_TARGET_AVX512
      N_AVX3::kTiles,
#endif
  };
  std::vector<Tile> tiles;
  for (const std::span<const Tile> table : tables) {
    for (const Tile& tile : table) {
      if ((features & tile.features) == tile.features) tiles.push_back(tile);
    }
  }
  return tiles;
}

}  // namespace sardonyx::kernels
#endif
