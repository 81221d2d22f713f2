// Holds every tile that this machine can run to the definition of a product, exactly.
//
// `tile_test PART` takes only those whose names have that part. `tile_test --chosen` names the instruction
// set in use, and the tiles of integers that products get with it.

#include <cstdio>

#include "base/thread_pool.h"
#include "emulated_features.h"
#include "tile_problem.h"

namespace sardonyx::kernels {
namespace {

void require_equal(const std::vector<float>& actual, const std::vector<float>& expected, ProductSize size,
                   const TileOptions& options, int threads) {
  const auto [wrong, right] = std::ranges::mismatch(actual, expected);
  if (wrong == actual.end()) return;
  fail(
      "{} x {} x {} (pieces {}, blocks of {}, zero points {}, epilogue {}, threads {}): element {} is {}, "
      "not {}",
      size.rows, size.columns, size.depth, options.pieces, options.block_size, options.has_zero_points,
      options.has_epilogue, threads, wrong - actual.begin(), *wrong, *right);
}

void check(const Tile& tile, ProductSize size, const TileOptions& options, Workspace& workspace) {
  TileProblem problem(tile, size, options, workspace);
  require_equal(problem.run(workspace), problem.expected(), size, options, workspace.threads());
}

void check_is_chosen(const Tile& tile) {
  const Tile& chosen = tile.operands == Operands::kF32F32     ? f32_tile()
                       : tile.packing == Packing::kHalfFloats ? half_tile(tile.operands)
                       : tile.operands == Operands::kU8S8     ? int8_tile()
                                                              : int4_tile(tile.operands);
  require(chosen.code == tile.code, "its features choose {}, an earlier row of the table", chosen.name);
}

void check_edges(const Tile& tile) {
  Workspace workspace;
  const int64_t most_rows = std::max<int64_t>(2 * tile.rows + 1, 5);
  for (const bool is_full : {false, true}) {
    TileOptions options{.has_zero_points = is_full, .has_epilogue = is_full};
    for (int64_t rows = 1; rows <= most_rows; ++rows) {
      // One or two rows may get a tile across several panels.
      for (int64_t columns = 1; columns <= (rows <= 2 ? 5 : 2) * tile.columns + 1; ++columns)
        check(tile, {rows, columns, 19}, options, workspace);
      for (int64_t depth = 0; depth <= 66; ++depth)
        check(tile, {rows, tile.columns + 1, depth}, options, workspace);
    }
    options.pieces = 3;
    for (const int64_t block_size : {16, 64, 128, 512}) {
      options.block_size = block_size;
      options.has_signed_codes = block_size >= 128;
      options.scale_type = block_size == 64 ? ScaleType::kFloat16 : ScaleType::kFloat;
      for (const int64_t length : {1, 7, 8, 24, 70, 704}) {
        for (const int64_t rows : {int64_t{1}, most_rows, 4 * tile.rows + 1})
          check(tile, {rows, 4 * tile.columns + 3, options.pieces * length}, options, workspace);
      }
    }
  }
}

/// For a tile whose instruction is emulated, and slow: each of its loops, with a last panel that is not full.
void check_loops(const Tile& tile) {
  Workspace workspace;
  for (const bool is_full : {false, true}) {
    TileOptions options{.has_zero_points = is_full, .has_epilogue = is_full};
    for (int64_t rows = 1; rows <= 2 * tile.rows + 1; ++rows) {
      for (const int64_t depth : {0, 5, 24, 67})
        check(tile, {rows, tile.columns + 1, depth}, options, workspace);
    }
    options.pieces = 3;
    options.has_signed_codes = true;
    for (const int64_t block_size : {16, 32, 512}) {
      options.block_size = block_size;
      check(tile, {4 * tile.rows + 1, tile.columns + 1, options.pieces * 184}, options, workspace);
    }
  }
}

/// These shapes are cut along the columns, the depth, the rows, and into several blocks of rows.
void check_threads(const Tile& tile, std::span<const std::unique_ptr<ThreadPool>> pools) {
  Workspace alone;
  for (const ProductSize size : {ProductSize{1, 768, 2049}, {3, 37, 9000}, {530, 21, 3075}, {50, 150, 330}}) {
    TileOptions options{.pieces = size.rows == 3 ? 9 : 1, .has_epilogue = true};
    TileProblem whole(tile, size, options, alone);
    const std::vector<float> expected = whole.expected();
    require_equal(whole.run(alone), expected, size, options, 1);
    options.unit = 0.1F;  // Sums now round, so that their order shows.
    TileProblem rounding(tile, size, options, alone);
    const std::vector<float> bits =
        rounding.run(alone);  // NOLINT(performance-unnecessary-copy-initialization)
    for (const auto& pool : pools) {
      Workspace workspace(pool.get());
      require_equal(rounding.run(workspace), bits, size, options, pool->threads());
    }
  }
}

void print_chosen() {
  std::puts(format("{}: {} {} {}", active_isa(), int8_tile().name, int4_tile(Operands::kS8Q4).name,
                   int4_tile(Operands::kS8Q8).name)
                .c_str());
}

bool check_tiles(std::string_view part) {
  std::vector<std::unique_ptr<ThreadPool>> pools;
  for (const int threads : {3, 8, 64}) {
    ThreadPool::Settings settings{.threads = threads};
    settings.spin = {};
    pools.push_back(std::make_unique<ThreadPool>(settings));
  }
  const CpuFeatures emulated = emulate_missing_features();
  int passes = 0;
  int failures = 0;
  for (const Tile& tile : runnable_tiles(machine_features() | emulated)) {
    const std::string name = select_tile(tile);
    if (name.find(part) == std::string::npos) continue;
    const bool is_emulated = (tile.features & emulated) != 0;
    try {
      check_is_chosen(tile);
      is_emulated ? check_loops(tile) : check_edges(tile);
      if (!is_emulated) check_threads(tile, pools);
      std::printf("%s: passed%s\n", name.c_str(), is_emulated ? ", emulated" : "");
      ++passes;
    } catch (const std::exception& error) {
      std::printf("%s: FAILED: %s\n", name.c_str(), error.what());
      ++failures;
    }
  }
  return passes > 0 && failures == 0;
}

}  // namespace
}  // namespace sardonyx::kernels

int main(int argc, char** argv) {
  const std::string_view argument = argc > 1 ? argv[1] : "";
  if (argument != "--chosen") return sardonyx::kernels::check_tiles(argument) ? 0 : 1;
  sardonyx::kernels::print_chosen();
}
