// A caller posts its job on a board, one word that idle workers watch, and starts on it. Workers join the
// open job that has the fewest, and move between tasks if another has fewer. Only the first workers look, as
// many as the jobs have room for, so the others fall asleep and stay so.

#include "base/thread_pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <exception>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/memory_cap.h"
#include "base/os/process.h"
#include "base/os/threads.h"
#include "base/waiting.h"

namespace sardonyx {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;
using std::chrono::microseconds;
constexpr auto kRelaxed = std::memory_order_relaxed;

/// Some tasks, and the workers that help their caller with them. It is reused for job after job.
class alignas(kCacheLine) Job {
 public:
  void prepare(int64_t count, int width, const ThreadPool::Task& task) {
    if (std::ssize(shares_) < width) shares_ = std::vector<Share>(width);
    for (int64_t i = 0; i < width; ++i) {
      shares_[i].next.store((count * i + width - 1) / width, kRelaxed);
      shares_[i].end = (count * (i + 1) + width - 1) / width;
    }
    width_ = width;
    task_ = &task;
    flush_denormals_ = FloatModeScope::flushes_denormals();
    cap_ = MemoryCapScope::current();
  }
  void open() { state_.fetch_add(static_cast<uint32_t>(width_ - 1) * kOnePlace); }
  /// True for the first thread to do so.
  bool close() { return has_places(state_.load(kRelaxed)) && has_places(state_.fetch_and(kHelpers)); }

  int helpers() const { return static_cast<int>(state_.load(kRelaxed) & kHelpers); }
  bool has_room() const { return has_room(state_.load()); }
  /// Must be followed by `leave`, even if it fails.
  bool join() { return has_room(state_.fetch_add(1)); }
  void leave() {
    if (state_.fetch_sub(1) == 1 && caller_sleeps_.load()) finished_.ring();
  }

  /// Runs tasks as long as `stays()` after each. True if none is left to start, or one has failed.
  template <class Stays>
  bool work(int thread, const Stays& stays) noexcept {
    try {
      for (int offset = 0; offset < width_; ++offset) {
        Share& share = shares_[(thread + offset) % width_];
        while (share.next.load(kRelaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, kRelaxed);
          if (index >= share.end) break;
          (*task_)(index, thread);
          if (!stays()) return false;
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    return true;
  }

  template <class Stays>
  bool help(int thread, const Stays& stays) {
    const FloatModeScope mode(flush_denormals_);
    const MemoryCapScope capped(cap_);
    return work(thread, stays);
  }

  /// Waits only for workers that joined: one that is still waking up finds the job closed.
  std::exception_ptr finish(microseconds spin) {
    const auto all_left = [&] { return state_.load() == 0; };
    if (!spin_until([&] { return spin; }, all_left)) {
      caller_sleeps_.store(true);
      while (!all_left()) finished_.wait();
      caller_sleeps_.store(false);
    }
    if (cap_) cap_.reset();
    if (!failed_.load(kRelaxed)) return nullptr;
    failed_.store(false, kRelaxed);
    return std::exchange(error_, nullptr);
  }

 private:
  // Each thread starts on its own run of indices, so that consecutive steps find their rows in its cache,
  // and then helps with the others'.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  // `state_` holds the places for helpers, of which a closed job has none, and the helpers that are in it.
  static constexpr uint32_t kOnePlace = 1 << 16;
  static constexpr uint32_t kHelpers = kOnePlace - 1;
  static bool has_places(uint32_t state) { return state >= kOnePlace; }
  static bool has_room(uint32_t state) { return (state & kHelpers) < state / kOnePlace; }

  // What a helper reads as it joins lies in one cache line.
  std::atomic<uint32_t> state_{0};
  int width_ = 0;
  const ThreadPool::Task* task_ = nullptr;
  std::vector<Share> shares_;
  std::shared_ptr<MemoryCap> cap_;
  bool flush_denormals_ = false;
  std::atomic<bool> failed_{false};
  std::atomic<bool> caller_sleeps_{false};

  std::exception_ptr error_;
  Bell finished_;
};

}  // namespace

/// The workers of one process, and the jobs they serve. Worker `w` is thread `w + 1`.
class ThreadPool::Crew {
 public:
  explicit Crew(const Settings& settings)
      : size_(settings.threads - 1),
        spin_(settings.spin),
        spin_at_rest_(std::min(spin_, 2 * spin_ / size_)),
        cores_(settings.cores),
        sleepers_((size_ + 63) / 64),
        bells_(size_) {
    try {
      for (int worker = 0; worker < size_; ++worker) {
        threads_.emplace_back([this, worker] { serve(worker); });
        if (settings.affinities.empty()) {
          os::spread(threads_.back(), worker + 1);
        } else if (!os::pin(threads_.back(), settings.affinities.at(worker))) {
          fail("Cannot pin a worker thread: this process may use none of the processors given for it.");
        }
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

  /// The workers end in their own time, and need this object until then.
  void let_go() {
    dismissed_.store(true);
    for (Bell& bell : bells_) bell.ring();
  }

  bool belongs_to_this_process() const { return generation_ == os::fork_generation(); }

  void add_caller() {
    // Finding the budget reads files, so a pool that never has two callers goes without.
    if (callers_.load(kRelaxed) > 0 && cores_.load(kRelaxed) == 0) cores_.store(os::cpu_budget(), kRelaxed);
    ++callers_;
  }
  void remove_caller() {
    if (--callers_ > 0) wake_some();
  }

  int fair_share() const {
    const int callers = callers_.load(kRelaxed);
    return 1 + (callers > 1 ? (on_duty() + callers - 1) / callers : size_);
  }

  /// False, with nothing done, if the board is full.
  bool try_run(int64_t count, Task task) {
    const int helpers = static_cast<int>(std::min<int64_t>(count - 1, size_));
    uint64_t taken = taken_.load(kRelaxed);
    uint64_t claim = 0;
    do {
      if ((taken & kJobBits) == kJobBits) return false;
      claim = (uint64_t{1} << std::countr_one(taken)) + helpers * kOneHelper;
    } while (!taken_.compare_exchange_weak(taken, taken + claim));
    const auto release = [&](Job*) { taken_.fetch_sub(claim); };
    const std::unique_ptr<Job, decltype(release)> job(&jobs_[std::countr_one(taken)], release);

    job->prepare(count, helpers + 1, task);
    const uint64_t bit = claim & kJobBits;
    uint64_t board = board_.load(kRelaxed);
    while (!board_.compare_exchange_weak(board, (board & kJobBits) | bit | (taken_.load() & ~kJobBits))) {
    }
    job->open();
    wake_some();
    if (job->work(0, [&] { return (board_.load(kRelaxed) & bit) != 0; })) close(*job);
    constexpr microseconds kLeastSpin{50};
    if (const std::exception_ptr error = job->finish(std::max(spin_, kLeastSpin)))
      std::rethrow_exception(error);
    return true;
  }

 private:
  // `taken_` has a bit for each job in use, and above those the helpers that they have room for together.
  // `board_` has a bit for each that is open, and that number as it was when the latest opened.
  static constexpr int kMostJobs = 48;
  static constexpr uint64_t kOneHelper = uint64_t{1} << kMostJobs;
  static constexpr uint64_t kJobBits = kOneHelper - 1;

  uint64_t bit_of(const Job& job) const { return uint64_t{1} << (&job - jobs_.data()); }

  void close(Job& job) {
    if (job.close()) board_.fetch_sub(bit_of(job));
  }

  /// The workers that have a core beside the callers. One more would only preempt a thread in mid-task.
  int on_duty() const {
    return std::clamp(std::max(cores_.load(kRelaxed), size_ + 1) - callers_.load(kRelaxed), 0, size_);
  }
  int workers_wanted(uint64_t board) const {
    return (board & kJobBits) == 0 ? 0 : std::min(static_cast<int>(board / kOneHelper), on_duty());
  }

  Job* neediest(uint64_t board) {
    Job* best = nullptr;
    for (uint64_t bits = board & kJobBits; bits != 0; bits &= bits - 1) {
      Job& job = jobs_[std::countr_zero(bits)];
      if (job.has_room() && (best == nullptr || job.helpers() < best->helpers())) best = &job;
    }
    return best;
  }

  Job* job_for(int worker) {
    const uint64_t board = board_.load();
    return worker < workers_wanted(board) ? neediest(board) : nullptr;
  }

  bool should_stay(int worker, const Job& job) {
    const uint64_t board = board_.load(kRelaxed);
    if ((board & bit_of(job)) == 0 || worker >= on_duty()) return false;
    const Job* other = neediest(board - bit_of(job));
    return other == nullptr || other->helpers() + 1 >= job.helpers() || worker >= workers_wanted(board);
  }

  void serve(int worker) {
    Job* job = nullptr;
    const auto has_news = [&] { return (job = job_for(worker)) != nullptr || dismissed_.load(); };
    const auto spin = [&] {
      return worker >= on_duty() ? microseconds(0) : callers_.load(kRelaxed) > 0 ? spin_ : spin_at_rest_;
    };
    while (!dismissed_.load()) {
      if (!spin_until(spin, has_news)) {
        const uint64_t bit = uint64_t{1} << worker % 64;
        sleepers_[worker / 64].fetch_or(bit);
        if (!has_news()) bells_[worker].wait();
        sleepers_[worker / 64].fetch_and(~bit);
        wake_some();
      }
      if (job == nullptr) continue;
      if (job->join() && job->help(worker + 1, [&] { return should_stay(worker, *job); })) close(*job);
      job->leave();
    }
  }

  /// Wakes two of the workers that are wanted. Each does the same, so no thread makes many system calls.
  void wake_some() {
    const int wanted = workers_wanted(board_.load());
    for (int first = 0, woken = 0; first < wanted && woken < 2;) {
      std::atomic<uint64_t>& word = sleepers_[first / 64];
      const int place = std::countr_zero(word.load());
      if (place == 64 || first + place >= wanted) {
        first += 64;
      } else if (const uint64_t bit = uint64_t{1} << place; (word.fetch_and(~bit) & bit) != 0) {
        bells_[first + place].ring();
        ++woken;
      }
    }
  }

  void dismiss() {
    let_go();
    for (std::thread& thread : threads_) thread.join();
  }

  // Each of these three lines has its own writers: every job, every call, and callers alone.
  alignas(kCacheLine) std::atomic<uint64_t> board_{0};

  alignas(kCacheLine) std::atomic<int> callers_{0};
  std::atomic<bool> dismissed_{false};
  const int size_;
  const microseconds spin_;
  const microseconds spin_at_rest_;
  std::atomic<int> cores_;
  const unsigned generation_ = os::fork_generation();
  /// A bit for each worker.
  std::vector<std::atomic<uint64_t>> sleepers_;

  alignas(kCacheLine) std::atomic<uint64_t> taken_{0};
  std::vector<Bell> bells_;
  std::vector<std::thread> threads_;
  std::array<Job, kMostJobs> jobs_;
};

ThreadPool::Call::Call(ThreadPool& pool) : crew_(pool.crew_of_this_process()) {
  if (crew_ != nullptr) crew_->add_caller();
}

ThreadPool::Call::~Call() {
  if (crew_ != nullptr && crew_->belongs_to_this_process()) crew_->remove_caller();
}

constinit std::atomic<void (*)(std::int64_t, ThreadPool::Task)> ThreadPool::job_recorder{nullptr};

ThreadPool::ThreadPool(Settings settings) : settings_(std::move(settings)) {
  if (settings_.threads > 1) crew_ = new Crew(settings_);
}

// A crew inherited through fork is abandoned: its threads are gone and its mutexes may be held for ever.
ThreadPool::~ThreadPool() {
  Crew* crew = crew_.load();
  if (crew == nullptr || !crew->belongs_to_this_process()) return;
  os::holds_loader_lock() ? crew->let_go() : delete crew;
}

ThreadPool::Crew* ThreadPool::crew_of_this_process() {
  Crew* crew = crew_.load(std::memory_order_acquire);
  if (crew == nullptr || crew->belongs_to_this_process()) return crew;
  auto fresh = std::make_unique<Crew>(settings_);
  return crew_.compare_exchange_strong(crew, fresh.get()) ? fresh.release() : crew;
}

int ThreadPool::fair_share() const {
  const Crew* crew = crew_.load(std::memory_order_acquire);
  return crew != nullptr ? crew->fair_share() : 1;
}

void ThreadPool::run(int64_t count, Task task) {
  if (const auto recorder = job_recorder.load(kRelaxed)) [[unlikely]] {
    return recorder(count, task);
  }
  Crew* crew = count > 1 ? crew_of_this_process() : nullptr;
  if (crew != nullptr && crew->try_run(count, task)) return;
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

}  // namespace sardonyx
