// How a product is shared among workgroups.

#include <algorithm>
#include <bit>

#include "providers/vulkan/device.h"
#include "providers/vulkan/ops/products.h"

namespace sardonyx::vulkan {
namespace {

int64_t groups_of(const ProductSizes& sizes, const Tile& tile) {
  return sizes.matrices * sizes.parts * ceil_div(sizes.rows, tile.rows) *
         ceil_div(sizes.columns, tile.columns);
}

void use_tile(Dispatch& dispatch, const ProductSizes& sizes, const Tile& tile) {
  dispatch.constants.append(
      {tile.rows / 4 / code::kTileRowThreads, tile.columns / 4 / code::kTileColumnThreads, tile.slab_depth});
  dispatch.groups = groups_of(sizes, tile);
  dispatch.loop_rounds = sizes.part_depth() / 2;
  dispatch.work = static_cast<double>(dispatch.groups) *
                  static_cast<double>(tile.rows * tile.columns * (sizes.part_depth() + 32));
}

/// Large tiles load the least for each sum, but waste the most at the edges and may leave cores idle.
Tile estimated_tile(const ProductSizes& sizes) {
  constexpr int64_t kCostOfLoad = 16;
  return std::ranges::min(std::span(kTiles).first(std::size(kTiles) - 1), {}, [&](const Tile& tile) {
    return std::max(groups_of(sizes, tile), kEnoughGroups) *
           (tile.rows * tile.columns + kCostOfLoad * (tile.rows + tile.columns));
  });
}

/// The product that is timed in the place of all that are like it: coarser in its sizes, and no larger than
/// it takes to fill a device. Its batch is the parts of one depth, so it needs no table.
ProductSizes stand_in_for(const ProductSizes& sizes) {
  constexpr int64_t kMostSums = 1 << 22;
  constexpr int64_t kLongestSide = 1 << 15;
  const auto coarse = [](int64_t size, int64_t least) {
    return round_up(size,
                    std::max(least, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 2)));
  };
  int64_t jobs = coarse(sizes.matrices * sizes.parts, 1);
  int64_t rows = coarse(sizes.rows, 32);
  int64_t columns = coarse(sizes.columns, 64);
  while (jobs * rows * columns > kMostSums || jobs * std::max(rows, columns) > kLongestSide)
    (jobs > 1 ? jobs : rows > columns ? rows : columns) /= 2;
  return {1, rows, columns, jobs * (sizes.part_depth() < 128 ? 64 : 256), jobs};
}

std::optional<Tile> timed_tile(const Step& step, const ProductSizes& product) {
  // Below this, a product takes about as long as its dispatch.
  constexpr double kLeastTerms = 1 << 23;
  if (static_cast<double>(product.matrices * product.rows * product.columns) *
          static_cast<double>(product.depth) <
      kLeastTerms)
    return std::nullopt;
  const ProductSizes sizes = stand_in_for(product);
  std::vector<Dispatch> candidates;
  for (const Tile& tile : kTiles) {
    Dispatch dispatch{
        shaders::matmul, {code::kIdentity}, {false, false, 0.0F, 0.0F}, std::vector(7, 0), {0}, 0};
    sizes.append_to(dispatch.parameters);
    use_tile(dispatch, sizes, tile);
    dispatch.constants.append({true, false, true, true});  // Plain matrices of floats, read as vectors.
    candidates.push_back(std::move(dispatch));
  }
  const std::optional<size_t> winner =
      step.device().timings.fastest_of(candidates, 4 * std::max(sizes.rows, sizes.columns) * sizes.depth,
                                       4 * sizes.parts * sizes.rows * sizes.columns);
  return winner ? std::optional(kTiles[*winner]) : std::nullopt;
}

}  // namespace

void ProductSizes::split(int64_t groups, int64_t least_depth) {
  parts = std::max<int64_t>(std::min(kEnoughGroups / std::max<int64_t>(groups, 1), depth / least_depth), 1);
  if (parts > 1) parts = ceil_div(depth, part_depth());
}

void ProductSizes::append_to(Words& parameters) const {
  parameters.append({matrices, rows, columns, depth, parts, part_depth()});
}

void tile_product(const Step& step, Dispatch& dispatch, const ProductSizes& sizes) {
  std::optional<Tile> tile = step.features().tile;
  if (step.features().times_tiles == true) tile = timed_tile(step, sizes);
  use_tile(dispatch, sizes, tile ? *tile : estimated_tile(sizes));
}

}  // namespace sardonyx::vulkan
