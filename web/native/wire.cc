#include "wire.h"

#include <new>
#include <utility>

#include "base/memory.h"
#include "sardonyx/session.h"

namespace sardonyx::web {
namespace {

// Only the thread that made the instance calls in.
std::string reply_text;
List<const char> latest_reply;

void point_at(std::string_view text) { latest_reply = {text.data(), text.size()}; }

}  // namespace

void reply(std::string text) { point_at(reply_text = std::move(text)); }

void reply_with_exception() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      reply(error.what());
    }
  } catch (const std::bad_alloc&) {
    point_at("Failed to allocate memory. Use smaller inputs or free memory.");
  }
}

extern "C" {

const List<const char>* sardonyx_reply() { return &latest_reply; }

void sardonyx_version() { point_at(version()); }

/// Null if there is no room.
void* sardonyx_allocate(std::size_t size) {
  return ::operator new(size, std::align_val_t{kCacheLine}, std::nothrow);
}

void sardonyx_free(void* block) { ::operator delete(block, std::align_val_t{kCacheLine}); }

}  // extern "C"

}  // namespace sardonyx::web
