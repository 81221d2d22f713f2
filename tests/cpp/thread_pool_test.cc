#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <latch>
#include <thread>

#include "base/memory_cap.h"
#include "base/workspace.h"
#include "session/config/threads.h"

namespace sardonyx {
namespace {

void expect_each_index_once(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> calls(count);
  pool.run(count, [&](int64_t index, int thread) { calls[index] += thread < pool.threads() ? 1 : 100; });
  EXPECT_EQ(std::count(calls.begin(), calls.end(), 1), count);
}

/// Polls for at most 20 seconds.
template <class Condition>
bool comes_true(const Condition& condition) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition() && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
  return condition();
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
    EXPECT_TRUE(comes_true([&] { return arrived == 3; }));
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

TEST(ThreadPool, WakesAllOfAWidePoolAndServesMoreCallersThanItsBoardHolds) {
  ThreadPool pool({.threads = 70, .spin = {}});
  std::latch all_threads(70);
  pool.run(70, [&](int64_t, int) { all_threads.arrive_and_wait(); });

  std::latch all_open(60);
  std::vector<std::jthread> callers(60);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      std::atomic<int> done = 0;
      pool.run(2, [&](int64_t, int) {
        if (done++ == 0) all_open.arrive_and_wait();
      });
      EXPECT_EQ(done, 2);
    });
  }
}

TEST(ThreadPool, ANarrowJobLeavesTheOtherWorkersAlone) {
  ThreadPool pool({.threads = 8});
  for (int round = 0; round < 50; ++round) {
    std::latch all_threads(3);
    pool.run(3, [&](int64_t, int thread) {
      all_threads.arrive_and_wait();
      EXPECT_LT(thread, 3);
    });
  }
}

TEST(ThreadPool, WorkersMoveToAJobThatOpensLaterUntilBothHaveAsMany) {
  ThreadPool pool({.threads = 5, .cores = 6});
  std::array<std::atomic<int>, 5> job_of_thread{};
  std::atomic<bool> seen = false;
  const auto call = [&](int job) {
    const ThreadPool::Call calling(pool);
    pool.run(1'000'000, [&](int64_t, int thread) {
      if (seen) return;
      if (thread > 0) job_of_thread[thread] = job;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
  };
  const std::jthread first(call, 1);
  EXPECT_TRUE(comes_true([&] { return std::count(job_of_thread.begin(), job_of_thread.end(), 1) == 4; }));
  const std::jthread second(call, 2);
  EXPECT_TRUE(comes_true([&] { return std::count(job_of_thread.begin(), job_of_thread.end(), 2) == 2; }));
  seen = true;
}

TEST(ThreadPool, WorkersStandBackWhenCallersFillTheCores) {
  ThreadPool pool({.threads = 4, .cores = 4});
  const ThreadPool::Call first(pool);
  EXPECT_EQ(pool.fair_share(), 4);
  const ThreadPool::Call second(pool);
  EXPECT_EQ(pool.fair_share(), 2);
  const ThreadPool::Call third(pool);
  const ThreadPool::Call fourth(pool);
  EXPECT_EQ(pool.fair_share(), 1);
  pool.run(20, [](int64_t, int thread) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    EXPECT_EQ(thread, 0);
  });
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

TEST(Workspace, AWorkersScratchServesAllCallersUnderOneCapAndEndsWithThem) {
  constexpr int64_t kBytes = 1 << 20;
  ThreadPool pool({.threads = 3});
  const auto fill_workers = [&, caller = std::this_thread::get_id()](Workspace& workspace) {
    std::latch all_threads(3);
    workspace.parallel_for(3, [&](int64_t, Workspace& local) {
      all_threads.arrive_and_wait();
      if (std::this_thread::get_id() != caller) local.scratch<char>(kBytes);
    });
  };
  Workspace uncapped(&pool);
  fill_workers(uncapped);
  {
    const auto small = std::make_shared<MemoryCap>(kBytes);
    const MemoryCapScope scope(small);
#ifndef SARDONYX_EXACT_ALLOCATIONS  // There, no scratch memory is kept.
    Workspace workspace(&pool);
    EXPECT_THROW(fill_workers(workspace), Error);
#endif
  }
  const auto cap = std::make_shared<MemoryCap>(2 * kBytes);
  const MemoryCapScope scope(cap);
  {
    Workspace first(&pool);
    Workspace second(&pool);
    fill_workers(first);
    fill_workers(second);
  }
  EXPECT_NO_THROW(cap->take(2 * kBytes));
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
