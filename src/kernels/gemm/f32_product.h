#pragma once

// How a float product is cut. Weights of 16 bits are cut alike, so they give the same bits as their floats.

#include <algorithm>

#include "kernels/gemm/driver.h"

namespace sardonyx::kernels {

/// A row of one segment is cut at multiples of this.
inline constexpr int64_t kDepthUnit = 16;

inline Product float_product(const Tile& tile, ProductSize size, int64_t segments,
                             const FloatOutput& output) {
  // In floats: what one part of the depth has of a panel, which is read again for each tile of rows.
  constexpr int64_t kLargestPanel = 16 << 10;
  int64_t parts = std::max<int64_t>(ceil_div(size.depth * tile.columns, kLargestPanel), 1);
  if (segments > 1) parts = std::min(parts, segments);
  return {
      .tile = tile,
      .size = size,
      .output = output,
      .depth_parts = parts,
      // The segments of neighbouring rows overlap, so a block takes less room than its rows' lengths suggest.
      .row_floats = size.depth / std::max(parts, segments),
      // One or two rows get a tile across several panels.
      .task_columns = size.rows <= 2 ? std::max<int64_t>(64, 2 * tile.columns) : tile.columns,
  };
}

}  // namespace sardonyx::kernels
