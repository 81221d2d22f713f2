#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "base/workspace.h"

namespace sardonyx {
namespace {

void expect_each_index_once(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> calls(count);
  pool.run(count, [&](int64_t index, int thread) { calls[index] += thread < pool.threads() ? 1 : 100; });
  EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), count);
}

TEST(ThreadPool, RunsEachIndexOnceWhetherWorkersSpinOrSleep) {
  for (const int spin : {0, 500}) {
    ThreadPool pool({.threads = 4, .spin = std::chrono::microseconds(spin)});
    for (int64_t count = 0; count < 300; ++count) expect_each_index_once(pool, count);
  }
}

TEST(ThreadPool, WorkersTakePart) {
  ThreadPool pool({.threads = 3});
  std::atomic<int> arrived = 0;
  pool.run(3, [&](int64_t, int) {
    ++arrived;
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (arrived < 3 && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
    EXPECT_EQ(arrived, 3);
  });
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool({.threads = 3});
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 200; ++round) expect_each_index_once(pool, 17);
    });
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool({.threads = 3});
  EXPECT_THROW(pool.run(50, [](int64_t index, int) { require(index != 40, "a failure"); }), Error);
  expect_each_index_once(pool, 50);
}

TEST(Workspace, ScratchMemoryDoesNotOverlapAndIsReused) {
  Workspace workspace;
  std::vector<const int*> starts;
  for (int round = 0; round < 3; ++round) {
    const ScratchScope scope(workspace);
    std::vector<std::span<int>> parts;
    for (int size = 1; size < 200'000; size *= 7) {
      std::ranges::fill(parts.emplace_back(workspace.scratch<int>(size), size), size);
    }
    for (const std::span<int> part : parts)
      EXPECT_EQ(std::ranges::count(part, std::ssize(part)), std::ssize(part));
    starts.push_back(parts.back().data());
  }
  EXPECT_EQ(starts[1], starts[2]);
}

}  // namespace
}  // namespace sardonyx
