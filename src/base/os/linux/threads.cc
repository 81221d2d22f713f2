#include "base/os/threads.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

namespace sardonyx::os {
namespace {

/// Those that either of two threads may run on; 0 stands for the calling one.
std::vector<int> allowed_processors(pid_t one, pid_t other) {
  std::vector<int> processors;
  cpu_set_t first;
  cpu_set_t second;
  if (sched_getaffinity(one, sizeof first, &first) == 0 &&
      sched_getaffinity(other, sizeof second, &second) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &first) || CPU_ISSET(processor, &second)) processors.push_back(processor);
    }
    return processors;
  }
  for (unsigned i = 0; i < std::thread::hardware_concurrency(); ++i)
    processors.push_back(static_cast<int>(i));
  return processors;
}

#ifndef __GLIBC__
/// musl gives a thread 128 KB, too little to share with plugins and callbacks, and std::thread cannot ask for
/// more. A library's own wish for a size counts only if the program is linked with it, so this makes the same
/// wish where it is opened later. musl never lowers its default, and a stack's untouched pages cost no
/// memory.
[[gnu::constructor]] void raise_default_stack_size() {
  constexpr size_t kStackBytes = 2 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}
#endif

}  // namespace

std::vector<int> thread_processors() { return allowed_processors(0, 0); }
std::vector<int> process_processors() { return allowed_processors(0, getpid()); }

bool pin(std::thread& thread, const std::vector<int>& processors) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  return pthread_setaffinity_np(thread.native_handle(), sizeof set, &set) == 0;
}

void spread(std::thread& /*thread*/, int /*number*/) {}

}  // namespace sardonyx::os
