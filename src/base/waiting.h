#pragma once

// The two ways for a thread to wait: spinning, and asleep.

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace sardonyx {

inline void pause_processor() {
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

/// Wakes one thread. A ring that comes early is kept, so the sleeper must check why it woke.
class Bell {
 public:
  void ring() {
    {
      const std::scoped_lock lock(mutex_);
      has_rung_ = true;
    }
    rung_.notify_one();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    rung_.wait(lock, [&] { return has_rung_; });
    has_rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable rung_;
  bool has_rung_ = false;
};

}  // namespace sardonyx
