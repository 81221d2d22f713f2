#pragma once

#include <Python.h>

#include <chrono>
#include <thread>
#include <utility>

namespace sardonyx::python {

/// Lets other Python threads run for as long as it lives. Unlike nanobind's, it is safe in a daemon thread.
class ReleasedGil {
 public:
  ReleasedGil() : thread_(PyEval_SaveThread()) {}
  ~ReleasedGil() { acquire(); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Runs pending signal handlers. If one raises, returns true and leaves its exception set on this thread.
  bool signal_raised() {
    acquire();
    const bool raised = PyErr_CheckSignals() != 0;
    thread_ = PyEval_SaveThread();
    return raised;
  }

 private:
  void acquire() noexcept {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // Before 3.14, an exiting interpreter ends daemon threads here by unwinding them, which would abort
      // the process or free Python objects without the GIL. Wait for the exit instead, as 3.14 does.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

  PyThreadState* thread_;
};

template <class Work>
auto without_gil(Work&& work) {
  const ReleasedGil released;
  return std::forward<Work>(work)();
}

}  // namespace sardonyx::python
