#pragma once

#include <mutex>

#include "base/os/process.h"

namespace sardonyx {

/// The process's one `T`, locked for as long as this object lives. The lock is held across fork, so that the
/// child does not inherit it locked; for that reason, take no second one while holding it. The `T` is never
/// destroyed, because sessions may be made and released while the process exits.
template <class T>
class ProcessWide {
 public:
  T& operator*() const { return value_; }
  T* operator->() const { return &value_; }

 private:
  static T& instance() {
    static T* const value = [] {
      const auto unlock = [] { mutex_.unlock(); };
      os::on_fork([] { mutex_.lock(); }, unlock, unlock);
      return new T;
    }();
    return *value;
  }

  static inline std::mutex mutex_;
  T& value_ = instance();
  std::scoped_lock<std::mutex> lock_{mutex_};
};

}  // namespace sardonyx
