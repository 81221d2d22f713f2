#include "kernels/gemm/driver.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>

#include "kernels/vector/elementwise.h"

namespace sardonyx::kernels {
namespace {

// In floats, for a level-2 cache of 512 KB or more.
constexpr int64_t kLargestRowBlock = 64 << 10;
// Weights up to this size stay in the cache by themselves, so few rows are taken at a time and results are
// written nearly in order.
constexpr int64_t kResidentWeights = 48 << 10;
constexpr int64_t kMostPartialSums = 4 << 20;

/// Into how many parts the tasks cut each side.
struct Grid {
  int64_t row_parts;
  int64_t column_parts;
  int64_t column_unit;
  int64_t depth_groups = 1;

  int64_t cells() const { return row_parts * column_parts; }
  int64_t tasks() const { return cells() * depth_groups; }
};

int64_t deserved_tasks(const Product& product, const Workspace& workspace) {
  const Tile::Cost cost = product.tile.cost;
  const auto rows = static_cast<double>(product.size.rows);
  // With few columns the time goes into idle lanes.
  const auto columns = static_cast<double>(std::max<int64_t>(product.size.columns, 8));
  const double column_cycles = std::max(rows * cost.multiply_add, cost.weight) + product.column_setup;
  const double cycles =
      (columns * column_cycles + rows * product.row_setup) * static_cast<double>(product.size.depth + 8);
  // With little depth it goes into writing the result, whose pages may be new.
  constexpr int64_t kMostResultsInTask = 1 << 20;
  return std::max(workspace.task_count(cycles),
                  product.size.rows * product.size.columns / kMostResultsInTask);
}

/// Cuts the result into at most `tasks` cells.
Grid cut_result(const Product& product, int64_t tasks, int64_t least_rows, int64_t column_unit) {
  struct Side {
    double length;
    int64_t most_parts;
    int64_t parts = 1;
  };
  Side down{static_cast<double>(product.size.rows), std::max<int64_t>(product.size.rows / least_rows, 1)};
  Side across{static_cast<double>(product.size.columns), ceil_div(product.size.columns, column_unit)};
  // Each part of one side reads all of the other again, and sets it up, so the dearer side is cut first.
  const double rereading = product.tile.cost.weight / 8;
  const bool rows_first =
      down.length * (rereading + product.row_setup) > across.length * (rereading + product.column_setup);
  Side& first = rows_first ? down : across;
  Side& second = rows_first ? across : down;
  // But not into slivers: a cell stays within about four times as long as it is wide.
  const double even = std::sqrt(static_cast<double>(tasks) * second.length / (4 * first.length));
  second.parts = std::clamp<int64_t>(static_cast<int64_t>(even), 1, std::min(tasks, second.most_parts));
  first.parts = std::min(tasks / second.parts, first.most_parts);
  second.parts = std::min(tasks / first.parts, second.most_parts);
  return {down.parts, across.parts, column_unit};
}

/// The coarsest grid that keeps the threads busy, since tiles run best in large cells.
Grid choose_grid(const Product& product, int64_t tasks, int64_t threads) {
  const auto leaves_threads_idle = [&](const Grid& grid) {
    return 5 * grid.tasks() < 4 * std::min(tasks, round_up(grid.tasks(), threads));
  };
  const int64_t results = product.size.rows * product.size.columns;
  const bool may_cut_depth = product.depth_parts <= kMostPartialSums / results;
  const auto grid_of = [&](int64_t least_rows, int64_t column_unit) {
    Grid grid = cut_result(product, tasks, least_rows, column_unit);
    if (may_cut_depth && leaves_threads_idle(grid))
      grid.depth_groups = std::min(product.depth_parts, tasks / grid.cells());
    return grid;
  };
  const Tile& tile = product.tile;
  Grid grid = grid_of(4 * tile.rows, product.task_columns);
  if (leaves_threads_idle(grid)) grid = grid_of(2 * tile.rows, tile.columns);
  if (leaves_threads_idle(grid)) grid = grid_of(tile.rows, tile.columns);
  return grid;
}

int64_t most_block_rows(const Product& product, int64_t columns) {
  if (product.block_rows > 0) return product.block_rows;
  if (columns * product.size.depth <= kResidentWeights) return 4 * product.tile.rows;
  return std::clamp(kLargestRowBlock / std::max<int64_t>(product.row_floats, 1), 8 * product.tile.rows,
                    kMostBlockRows);
}

void run_task(const RowBlock& task, Workspace& workspace,
              FunctionRef<void(const RowBlock&, Workspace&)> multiply) {
  const int64_t unit = task.product.tile.rows;
  const int64_t most_rows = most_block_rows(task.product, task.columns);
  const int64_t blocks = task.rows <= most_rows ? 1 : ceil_div(task.rows, most_rows / unit * unit);
  RowBlock block = task;
  for (int64_t i = 1; i <= blocks; ++i, block.first_row += block.rows) {
    block.rows = task.first_row + cut(task.rows, unit, blocks, i) - block.first_row;
    block.is_last_of_task = i == blocks;
    const ScratchScope scope(workspace);
    multiply(block, workspace);
  }
}

/// Adds the later parts of the depth to the first, in the order in which one thread would have.
void add_partial_sums(const RowBlock& cell) {
  const ProductSize size = cell.product.size;
  const ElementLoop add = float_loop<FloatFunction::kAdd>();
  const FloatOutput output = cell.product.output.at(cell.first_row, cell.first_column);
  for (int64_t r = 0; r < cell.rows; ++r) {
    float* row = output.c + r * output.stride;
    const float* sums = cell.partial_sums + (cell.first_row + r) * size.columns + cell.first_column;
    for (int64_t part = 1; part < cell.product.depth_parts; ++part, sums += size.rows * size.columns)
      add({{Operand{sums}, Operand{row}}, row, cell.columns});
  }
  activate_block(output.epilogue.activation, output.c, cell.rows, cell.columns, output.stride);
}

FloatOutput output_of_part(const RowBlock& block, int64_t column, int64_t part) {
  const Product& product = block.product;
  const ProductSize size = product.size;
  if (product.output.c == nullptr) return {};
  if (block.partial_sums != nullptr && part > 0)
    return {block.partial_sums + ((part - 1) * size.rows + block.first_row) * size.columns + column,
            size.columns};
  // The residual may be the result itself, so it goes in with the first part.
  FloatOutput output = product.output.at(block.first_row, column);
  if (part > 0) output.epilogue = {nullptr, output.c, output.epilogue.activation};
  if (part + 1 < product.depth_parts) output.epilogue.activation = {};
  return output;
}

}  // namespace

void RowBlock::for_each_strip(FunctionRef<void(const Strip&)> multiply) const {
  for (int64_t done = 0, width = 0; done < columns; done += width) {
    width =
        product.strip_columns == Product::kAll ? columns : std::min(product.strip_columns, columns - done);
    const int64_t column = first_column + done;
    for (int64_t part = first_part; part < end_part; ++part)
      multiply({{first_row, rows, column, width}, part, output_of_part(*this, column, part)});
  }
}

void for_each_block(const Product& product, Workspace& workspace,
                    FunctionRef<void(const RowBlock&, Workspace&)> multiply) {
  const ProductSize size = product.size;
  const int64_t parts = product.depth_parts;
  if (size.rows == 0 || size.columns == 0) return;
  const int64_t tasks = deserved_tasks(product, workspace);
  if (tasks == 1)
    return run_task({{0, size.rows, 0, size.columns}, product, 0, parts, nullptr, true}, workspace, multiply);

  const Grid grid = choose_grid(product, tasks, workspace.threads());
  const ScratchScope scope(workspace);
  float* partial_sums = nullptr;
  std::atomic<int64_t>* groups_done = nullptr;
  if (grid.depth_groups > 1) {
    partial_sums = workspace.scratch<float>((parts - 1) * size.rows * size.columns);
    groups_done = workspace.scratch<std::atomic<int64_t>>(grid.cells());
    std::uninitialized_value_construct_n(groups_done, grid.cells());
  }
  workspace.parallel_for(grid.tasks(), [&](int64_t index, Workspace& local) {
    const int64_t cell = index / grid.depth_groups;
    const auto row_at = [&](int64_t step) {
      return cut(size.rows, product.tile.rows, grid.row_parts, cell / grid.column_parts + step);
    };
    const auto column_at = [&](int64_t step) {
      return cut(size.columns, grid.column_unit, grid.column_parts, cell % grid.column_parts + step);
    };
    const auto part_at = [&](int64_t step) {
      return cut(parts, 1, grid.depth_groups, index % grid.depth_groups + step);
    };
    const Extent extent{row_at(0), row_at(1) - row_at(0), column_at(0), column_at(1) - column_at(0)};
    const RowBlock task{extent, product, part_at(0), part_at(1), partial_sums, true};
    run_task(task, local, multiply);
    // The last task of a cell adds it up, which saves a second job and its barrier.
    if (groups_done != nullptr && ++groups_done[cell] == grid.depth_groups) add_partial_sums(task);
  });
}

}  // namespace sardonyx::kernels
