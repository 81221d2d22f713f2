// An instance has one pool, on workers that the package has started beforehand: a page cannot start one while
// its own thread is busy in here.

#include "session/config/threads.h"

#include <pthread.h>

#include "wire.h"

namespace sardonyx::web {
namespace {

/// Keeps the shared pool between sessions.
std::shared_ptr<ThreadPool> pool;

}  // namespace

extern "C" {

bool sardonyx_start_threads(int threads) {
  return guarded([&] {
    configure_shared_pool({.threads = threads});
    pool = thread_pool_for({});
    return true;
  });
}

/// Once the sessions are closed, this returns with each worker back in its event loop.
void sardonyx_stop_threads() { pool.reset(); }

/// The address above a new thread's stack.
void* sardonyx_stack_top(pthread_t thread) {
  pthread_attr_t attributes;
  void* bottom = nullptr;
  std::size_t size = 0;
  pthread_getattr_np(thread, &attributes);
  pthread_attr_getstack(&attributes, &bottom, &size);
  return static_cast<char*>(bottom) + size;
}

void* sardonyx_run_thread(void* (*body)(void*), void* argument) {
  // A sleeping thread would otherwise wake ten times a second, to see whether it has been cancelled.
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  return body(argument);
}

}  // extern "C"

}  // namespace sardonyx::web
