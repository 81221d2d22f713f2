// How products are cut, for tiles of any shape: these need not be ones that this machine can run.

#include <gtest/gtest.h>

#include <algorithm>
#include <mutex>
#include <random>

#include "base/thread_pool.h"
#include "kernels/gemm/driver.h"

namespace sardonyx::kernels {
namespace {

Tile tile_of(int64_t rows, int64_t columns, Tile::Cost cost) {
  return {"", Operands::kF32F32, 0, rows, columns, Packing::kFloats, cost, {}};
}

class GemmDriver : public testing::Test {
 protected:
  /// Checks that each part of each sum is formed once, in strips that suit the tile. Returns the tasks.
  int64_t count_tasks(Product product) {
    const ProductSize size = product.size;
    std::vector<float> c(size.rows * size.columns);
    product.output = {c.data(), size.columns};
    std::mutex mutex;
    int64_t tasks = 0;
    for_each_block(product, workspace_, [&](const RowBlock& block, Workspace&) {
      const std::lock_guard lock(mutex);
      tasks += block.is_last_of_task ? 1 : 0;
      EXPECT_LE(block.rows, product.block_rows > 0 ? product.block_rows : kMostBlockRows);
      block.for_each_strip([&](const Strip& strip) {
        EXPECT_GT(strip.rows, 0);
        EXPECT_EQ(strip.first_column % product.tile.columns, 0);
        EXPECT_LE(strip.columns, product.strip_columns);
        for (int64_t i = 0; i < strip.rows; ++i) {
          const auto [row, stride, epilogue] = strip.output.at(i, 0);
          for (int64_t j = 0; j < strip.columns; ++j)
            row[j] = (epilogue.residual != nullptr ? epilogue.residual[j] : 0) + (1 << strip.depth_part);
        }
      });
    });
    EXPECT_EQ(std::ranges::count(c, (1 << product.depth_parts) - 1), std::ssize(c));
    return tasks;
  }

  ThreadPool pool_{{.threads = 64}};
  Workspace workspace_{&pool_};
};

TEST_F(GemmDriver, CoversEveryShapeOnce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto up_to = [&](int bits) {
    return 1 + static_cast<int64_t>(random() % (1U << random() % (bits + 1)));
  };
  for (int trial = 0; trial < 300; ++trial) {
    const Tile tile = tile_of(up_to(4), up_to(6), {1.0 / 16, 0.25});
    const bool is_staged = trial % 2 == 0;
    count_tasks({.tile = tile,
                 .size = {up_to(9), up_to(8), up_to(16)},
                 .depth_parts = up_to(3),
                 .block_rows = is_staged ? 64 : 0,
                 .row_floats = up_to(12),
                 .strip_columns = is_staged ? 2 * tile.columns : Product::kAll,
                 .task_columns = up_to(2) * tile.columns,
                 .row_setup = is_staged ? 0.1 : 0});
  }
}

TEST_F(GemmDriver, SharesOneRowOfWidePanelsAlongTheDepth) {
  const Tile floats = tile_of(6, 64, {1.0 / 16, 0.25});
  const int64_t deserved = std::min<int64_t>(workspace_.task_count(768 * 3072 * 0.25), 64);
  EXPECT_GT(deserved, 40);
  EXPECT_GE(count_tasks({.tile = floats, .size = {1, 768, 3072}, .depth_parts = 12, .task_columns = 128}),
            deserved * 4 / 5);
  const Tile int4 = tile_of(1, 64, {1.0 / 8, 1.0 / 8});
  EXPECT_GE(count_tasks({.tile = int4, .size = {1, 192, 8192}, .depth_parts = 8}), 15);
}

TEST_F(GemmDriver, SharesANarrowProjectionAlongTheRows) {
  const Tile int4 = tile_of(1, 64, {1.0 / 20, 1.0 / 20});
  EXPECT_GE(count_tasks({.tile = int4, .size = {128, 192, 576}, .block_rows = 64}), 52);
}

TEST_F(GemmDriver, LeavesASmallProductWhole) {
  const Tile floats = tile_of(6, 16, {1.0 / 16, 0.25});
  EXPECT_EQ(count_tasks({.tile = floats, .size = {1, 64, 64}}), 1);
}

}  // namespace
}  // namespace sardonyx::kernels
