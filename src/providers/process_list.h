#pragma once

#include <pthread.h>

#include <functional>
#include <mutex>
#include <vector>

namespace sardonyx {

/// The process's one list of `T`, for any thread. It survives fork, and is never destroyed, because sessions
/// may be made while the process exits.
template <class T>
class ProcessList {
 public:
  static std::vector<T> snapshot() {
    const std::vector<T>& items = instance();
    const std::scoped_lock lock(mutex_);
    return items;
  }

  /// `edit` runs under the lock. Whatever it removes is destroyed afterwards, if `T` shares its ownership.
  static void change(const std::function<void(std::vector<T>&)>& edit) {
    std::vector<T>& items = instance();
    std::vector<T> before;
    const std::scoped_lock lock(mutex_);
    before = items;
    edit(items);
  }

 private:
  static std::vector<T>& instance() {
    static auto* const items = [] {
      // The lock is held across fork, so that the child does not inherit it locked.
      pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, [] { mutex_.unlock(); });
      return new std::vector<T>;
    }();
    return *items;
  }

  static inline std::mutex mutex_;
};

}  // namespace sardonyx
