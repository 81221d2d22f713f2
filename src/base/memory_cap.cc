#include "base/memory_cap.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace sardonyx {
namespace {

// A plain pointer, because a thread-local with a destructor would keep the library from being unloaded.
thread_local const std::shared_ptr<MemoryCap>* current_cap = nullptr;

}  // namespace

void MemoryCap::take(std::size_t size) {
  std::size_t used = used_;
  do {
    if (size > limit_ - used) {
      fail(ErrorCode::kRuntime,
           "Failed to allocate memory for a buffer of {} bytes: the session holds {} of the {} that "
           "session.memory_limit_bytes allows. Use smaller inputs or raise the limit.",
           size, used, limit_);
    }
  } while (!used_.compare_exchange_weak(used, used + size));
}

void require_room(double bytes) {
  constexpr double kWorthAsking = 1 << 20;
  // Its pages are never touched, so it costs two system calls.
  if (bytes >= kWorthAsking) const Block trial(static_cast<std::size_t>(std::min(bytes, 1e18)));
}

MemoryCapScope::MemoryCapScope(const std::shared_ptr<MemoryCap>& cap)
    : outer_(std::exchange(current_cap, &cap)) {}

MemoryCapScope::~MemoryCapScope() { current_cap = outer_; }

std::shared_ptr<MemoryCap> MemoryCapScope::current() {
  return current_cap != nullptr ? *current_cap : nullptr;
}

}  // namespace sardonyx
