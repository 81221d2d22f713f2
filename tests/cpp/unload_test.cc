// Sessions that end within dlclose or exit. They live in a module, which alone links the library.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "host_system.h"

namespace {

using host_system::thread_count;

/// A thread stays listed for a moment after it has been joined.
bool threads_return_to(std::ptrdiff_t count) {
  for (int waits = 0; waits < 10'000 && thread_count() > count; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return thread_count() == count;
}

void* load_and_run(bool keeps) {
  void* module = dlopen(SARDONYX_MODULE, RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) throw std::runtime_error(dlerror());
  EXPECT_EQ(reinterpret_cast<float (*)(bool)>(dlsym(module, "add_ones"))(keeps), 3);
  return module;
}

/// Whether a child that runs `body` and exits does so cleanly.
template <class Body>
bool ends_well(const Body& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Unloading, LeavesNoThreadAndNoForkHandler) {
  const std::ptrdiff_t before = thread_count();
  for (const bool keeps : {false, true, false}) {
    void* module = load_and_run(keeps);
    EXPECT_TRUE(threads_return_to(before + (keeps ? 2 : 0)));
    EXPECT_EQ(dlclose(module), 0);
    ASSERT_EQ(dlopen(SARDONYX_MODULE, RTLD_NOW | RTLD_NOLOAD), nullptr) << "the module was not unloaded";
    EXPECT_TRUE(threads_return_to(before));
    EXPECT_TRUE(ends_well([] {}));
  }
}

TEST(Unloading, ASessionMayEndAfterMain) {
  EXPECT_TRUE(ends_well([] { load_and_run(true); }));
}

TEST(Unloading, ASessionMayBeMadeAfterMain) {
  EXPECT_TRUE(ends_well([] {
    // Registered first, so it runs after the destructors of the library's statics.
    std::atexit([] { load_and_run(false); });
    load_and_run(false);
  }));
}

}  // namespace
