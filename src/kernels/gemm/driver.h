#pragma once

// The loops around every tile. A product is cut into tasks for the threads, a task into blocks of rows that
// stay in the cache, and a block into strips for the tile's code.
//
// The order of a sum depends on `depth_parts` and on no other cut, so any number of threads gives the same
// bits.

#include <limits>

#include "kernels/gemm/tile.h"

namespace sardonyx::kernels {

/// The most rows in a block whose size the driver chooses.
inline constexpr int64_t kMostBlockRows = 264;

struct Product {
  static constexpr int64_t kAll = std::numeric_limits<int32_t>::max();

  const Tile& tile;
  ProductSize size;
  /// Left out if the caller places the results itself.
  FloatOutput output = {};
  /// Summed separately, and added up in order in `output`. It must follow from the shape alone.
  int64_t depth_parts = 1;

  /// The most rows in a block; or 0 for as many as the cache holds, where each takes `row_floats`.
  int64_t block_rows = 0;
  int64_t row_floats = 0;
  /// The most columns in a strip, and those that a task should have a multiple of unless threads would then
  /// idle. Both are whole panels.
  int64_t strip_columns = kAll;
  int64_t task_columns = tile.columns;

  /// The cycles that a task spends on each element of its rows, and of its columns, before it multiplies.
  double row_setup = 0;
  double column_setup = 0;
};

/// A rectangle of the result.
struct Extent {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

struct Strip : Extent {
  int64_t depth_part;
  /// From the strip's corner, with as much of the epilogue as falls to this part of the depth.
  FloatOutput output;
};

struct RowBlock : Extent {
  const Product& product;
  int64_t first_part;
  int64_t end_part;
  /// If threads share the depth: a matrix like the result for each part but the first.
  float* partial_sums;
  bool is_last_of_task;

  void for_each_strip(FunctionRef<void(const Strip&)> multiply) const;
};

/// `multiply` gets each block once, and may take scratch memory.
void for_each_block(const Product& product, Workspace& workspace,
                    FunctionRef<void(const RowBlock& block, Workspace& local)> multiply);

/// The start of part `i` when `count` items are cut into `parts` at multiples of `unit`.
inline int64_t cut(int64_t count, int64_t unit, int64_t parts, int64_t i) {
  if (i == 0 || i == parts) return i == 0 ? 0 : count;  // Small products would notice the divisions.
  return ceil_div(count, unit) * i / parts * unit;
}

}  // namespace sardonyx::kernels
