#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/memory_cap.h"

namespace sardonyx {
namespace {

/// Differs between a process and its forked child.
unsigned fork_generation() {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

void pause_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

/// Spins until `done` or for `limit()`, and says whether it was done. Yields now and then, since the thread
/// that it waits for may need this very processor.
template <class Limit, class Condition>
bool spin_until(const Limit& limit, const Condition& done) {
  if (limit().count() == 0) return done();
  std::chrono::steady_clock::time_point start;
  for (int round = 0;; ++round) {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      pause_processor();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) start = now;
    if (now - start >= limit()) return false;
    if (round > 0) std::this_thread::yield();
  }
}

void pin(std::thread& thread, const std::vector<int>& processors) {
#ifdef __linux__
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof set, &set) == 0) return;
#endif
  fail("Cannot pin a worker thread: this process may use none of the processors given for it.");
}

}  // namespace

/// The workers of one process, and the job they share.
class ThreadPool::Crew {
 public:
  explicit Crew(const Settings& settings)
      : spin_(settings.spin),
        spin_at_rest_(std::min(spin_, 2 * spin_ / (settings.threads - 1))),
        shares_(settings.threads) {
    try {
      for (int thread = 1; thread < settings.threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
        if (!settings.affinities.empty()) pin(workers_.back(), settings.affinities.at(thread - 1));
      }
    } catch (const std::system_error& error) {
      dismiss();
      fail(ErrorCode::kRuntime, "Cannot start {} threads: {}. Ask for fewer.", settings.threads,
           error.what());
    } catch (...) {
      dismiss();
      throw;
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { dismiss(); }

  bool belongs_to_this_process() const { return generation_ == fork_generation(); }

  void rest() {
    if (!resting_.load(std::memory_order_relaxed)) resting_.store(true, std::memory_order_relaxed);
  }

  bool try_run(std::int64_t count, Task task) {
    if (claimed_.exchange(true, std::memory_order_acquire)) return false;
    open_job(count, task);
    work(0);
    close_job();
    cap_.reset();
    const std::exception_ptr error = std::exchange(error_, nullptr);
    claimed_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  // Each thread starts on its own run of indices, so that consecutive steps find their rows in its cache,
  // and then helps with the others'.
  struct alignas(kCacheLine) Share {
    std::atomic<std::int64_t> next{0};
    std::int64_t end = 0;
  };

  // `job_` holds the job's number, whether workers may still join it, and how many are in it.
  static constexpr std::uint64_t kOpen = 1 << 20;
  static constexpr std::uint64_t kJoined = kOpen - 1;
  static constexpr std::uint64_t kNextJob = kOpen << 1;

  void open_job(std::int64_t count, const Task& task) {
    const auto threads = std::ssize(shares_);
    for (std::int64_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store((count * thread + threads - 1) / threads, std::memory_order_relaxed);
      shares_[thread].end = (count * (thread + 1) + threads - 1) / threads;
    }
    task_ = &task;
    flush_denormals_ = FloatModeScope::flushes_denormals();
    cap_ = MemoryCapScope::current();
    resting_.store(false, std::memory_order_relaxed);
    failed_.store(false, std::memory_order_relaxed);
    job_.fetch_add(kNextJob + kOpen);
    if (sleepers_.load() > 0) notify(job_opened_);
  }

  // Waits only for workers that joined: one that is still waking up finds the job closed.
  void close_job() {
    job_.fetch_sub(kOpen);
    const auto all_left = [&] { return (job_.load() & kJoined) == 0; };
    constexpr std::chrono::microseconds kLeastSpin{50};
    if (spin_until([&] { return std::max(spin_, kLeastSpin); }, all_left)) return;
    std::unique_lock lock(mutex_);
    caller_sleeps_.store(true);
    job_finished_.wait(lock, all_left);
    caller_sleeps_.store(false);
  }

  void work(int thread) noexcept {
    try {
      for (std::size_t offset = 0; offset < shares_.size(); ++offset) {
        Share& share = shares_[(thread + offset) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const std::int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index >= share.end || failed_.load(std::memory_order_relaxed)) break;
          (*task_)(index, thread);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void serve(int thread) {
    std::uint64_t last_job = 0;
    const auto has_news = [&] { return job_.load() / kNextJob != last_job || dismissed_.load(); };
    const auto spin = [&] { return resting_.load(std::memory_order_relaxed) ? spin_at_rest_ : spin_; };
    while (true) {
      if (!spin_until(spin, has_news)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        job_opened_.wait(lock, has_news);
        --sleepers_;
      }
      if (dismissed_.load()) return;
      std::uint64_t job = job_.load();
      while ((job & kOpen) != 0 && !job_.compare_exchange_weak(job, job + 1)) {
      }
      last_job = job / kNextJob;
      if ((job & kOpen) == 0) continue;
      {
        const FloatModeScope mode(flush_denormals_);
        const MemoryCapScope capped(cap_);
        work(thread);
      }
      job_.fetch_sub(1);
      if (caller_sleeps_.load()) notify(job_finished_);
    }
  }

  void notify(std::condition_variable& condition) {
    {
      const std::scoped_lock lock(mutex_);
    }
    condition.notify_all();
  }

  void dismiss() {
    dismissed_.store(true);
    notify(job_opened_);
    for (std::thread& worker : workers_) worker.join();
  }

  alignas(kCacheLine) std::atomic<std::uint64_t> job_{0};
  const Task* task_ = nullptr;
  std::shared_ptr<MemoryCap> cap_;
  bool flush_denormals_ = false;
  std::atomic<bool> resting_{true};
  std::atomic<bool> dismissed_{false};

  alignas(kCacheLine) std::atomic<bool> failed_{false};
  std::atomic<bool> caller_sleeps_{false};
  std::atomic<int> sleepers_{0};
  const unsigned generation_ = fork_generation();
  const std::chrono::microseconds spin_;
  const std::chrono::microseconds spin_at_rest_;
  std::vector<Share> shares_;

  alignas(kCacheLine) std::atomic<bool> claimed_{false};
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable job_opened_;
  std::condition_variable job_finished_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(Settings settings) : settings_(std::move(settings)) {
  if (settings_.threads > 1) crew_ = new Crew(settings_);
}

// A crew inherited through fork is abandoned: its threads are gone and its mutex may be held for ever.
ThreadPool::~ThreadPool() {
  const Crew* crew = crew_.load();
  if (crew != nullptr && crew->belongs_to_this_process()) delete crew;
}

ThreadPool::Crew* ThreadPool::crew_of_this_process() {
  Crew* crew = crew_.load(std::memory_order_acquire);
  if (crew == nullptr || crew->belongs_to_this_process()) return crew;
  auto fresh = std::make_unique<Crew>(settings_);
  return crew_.compare_exchange_strong(crew, fresh.get()) ? fresh.release() : crew;
}

void ThreadPool::rest() {
  if (Crew* crew = crew_.load(std::memory_order_acquire)) crew->rest();
}

void ThreadPool::run(std::int64_t count, Task task) {
  Crew* crew = count > 1 ? crew_of_this_process() : nullptr;
  if (crew != nullptr && crew->try_run(count, task)) return;
  for (std::int64_t index = 0; index < count; ++index) task(index, 0);
}

}  // namespace sardonyx
