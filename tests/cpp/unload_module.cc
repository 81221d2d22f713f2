// What unload_test.cc loads: a module that uses the library, as a server's plugin would.

#include "sample_model.h"

namespace {

/// Ends after `main`, or within `dlclose`.
std::optional<sardonyx::Session> kept;

}  // namespace

/// Leaves a session and its workers behind if `keeps` is set.
extern "C" [[gnu::visibility("default")]] float add_ones(bool keeps) {
  using namespace sardonyx;
  const Tensor ones = floats(std::vector<float>(1 << 18, 1));
  const Session shares_pool = arithmetic();
  const Session has_pool =
      arithmetic({.intra_threads = 3, .config = {{"session.memory_limit_bytes", "9000000"}}});
  if (keeps) kept = has_pool;
  const Value two = shares_pool.run({{"a", ones}, {"b", ones}}).at(0);
  return has_pool.run({{"a", two}, {"b", ones}}).at(0).tensor().values<float>().back();
}
