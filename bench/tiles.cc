// Times every tile that this machine can run, on one thread, against the machine's limits: `make
// bench-tiles`.

#include <chrono>
#include <cstdio>
#include <deque>

#include "kernels/simd/machine_limits.h"
#include "tile_problem.h"

namespace sardonyx::kernels {
namespace {

/// The shortest of the passes over all problems that fit into a third of a second.
double best_seconds(std::deque<TileProblem>& problems, Workspace& workspace) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::milliseconds(333); Clock::now() < end;) {
    const auto start = Clock::now();
    for (TileProblem& problem : problems) problem.run(workspace);
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

/// Whole tiles on operands that stay in the level-2 cache.
double flops_in_cache(const Tile& tile, Workspace& workspace) {
  const ProductSize size{tile.rows == 1 ? 4 : 8 * tile.rows, 128, 512};
  std::deque<TileProblem> problems;
  problems.emplace_back(tile, size, TileOptions{}, workspace);
  return 2 * static_cast<double>(size.rows * size.columns * size.depth) / best_seconds(problems, workspace);
}

/// One row, and far more weights than the caches hold.
double bytes_a_second(const Tile& tile, Workspace& workspace) {
  std::deque<TileProblem> problems;
  int64_t bytes = 0;
  while (bytes < 256 << 20)
    bytes += problems.emplace_back(tile, ProductSize{1, 4096, 1024}, TileOptions{}, workspace).packed_bytes();
  return static_cast<double>(bytes) / best_seconds(problems, workspace);
}

void time_tiles(std::string_view filter) {
  Workspace workspace;
  const double bandwidth = measure_read_bandwidth(workspace);
  std::puts("| Tile | Shape | GFLOP/s | Of the limit | One row from memory, GB/s | Of the limit |");
  std::puts("|---|---|--:|--:|--:|--:|");
  for (const Tile& tile : runnable_tiles()) {
    const std::string name = select_tile(tile);
    if (name.find(filter) == std::string::npos) continue;
    // A lane holds four bytes, so their limit is taken as four times that of floats.
    const bool has_bytes = tile.operands == Operands::kU8S8 || rounds_rows(tile);
    const double peak = measure_peak_flops(workspace) * (has_bytes ? 4 : 1);
    const double flops = flops_in_cache(tile, workspace);
    const double bytes = bytes_a_second(tile, workspace);
    std::printf("| %s | %d x %d | %.1f | %.0f%% | %.1f | %.0f%% |\n", name.c_str(),
                static_cast<int>(tile.rows), static_cast<int>(tile.columns), flops / 1e9, 100 * flops / peak,
                bytes / 1e9, 100 * bytes / bandwidth);
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace sardonyx::kernels

/// An argument keeps to the tiles whose names contain it.
int main(int argc, char** argv) { sardonyx::kernels::time_tiles(argc > 1 ? argv[1] : ""); }
