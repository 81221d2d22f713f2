#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>

#include "base/memory_cap.h"
#include "base/workspace.h"
#include "session/threads.h"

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

TEST(ThreadPool, WorkersAllocateUnderTheCallersCap) {
  ThreadPool pool({.threads = 3});
  for (const std::shared_ptr<MemoryCap>& cap :
       {std::make_shared<MemoryCap>(1), std::shared_ptr<MemoryCap>()}) {
    const MemoryCapScope scope(cap);
    std::latch all_threads(3);
    pool.run(3, [&](int64_t, int) {
      all_threads.arrive_and_wait();
      EXPECT_EQ(MemoryCapScope::current(), cap);
    });
  }
}

TEST(SharedPool, TakesItsConfigurationWholeOrNotAtAll) {
  const Options shares{.config = {{"session.use_per_session_threads", "0"}}};
  configure_shared_pool({.threads = 2, .spins = false, .affinities = "1-1024"});
  EXPECT_THROW(configure_shared_pool({.threads = 4, .affinities = "1"}), Error);
  const std::shared_ptr<ThreadPool> pool = thread_pool_for(shares);
  EXPECT_EQ(pool->threads(), 2);
  EXPECT_EQ(thread_pool_for(shares), pool);
  configure_shared_pool({});
  EXPECT_NE(thread_pool_for(shares), pool);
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
#ifndef SARDONYX_EXACT_ALLOCATIONS  // There, nothing is reused, so that a sanitizer sees stale pointers.
  EXPECT_EQ(starts[1], starts[2]);
#endif
}

}  // namespace
}  // namespace sardonyx
