#include "base/os/pages.h"

#include <new>

#include "base/memory.h"

namespace sardonyx::os {

// A module's memory only grows, so large blocks come from the heap, which hands them out again.

std::byte* map_pages(std::size_t size) {
  return static_cast<std::byte*>(::operator new(size, std::align_val_t{kCacheLine}, std::nothrow));
}

void expect_writes(std::byte* /*start*/, std::size_t /*size*/) {}

void unmap_pages(std::byte* start, std::size_t /*size*/) {
  ::operator delete(start, std::align_val_t{kCacheLine});
}

}  // namespace sardonyx::os
