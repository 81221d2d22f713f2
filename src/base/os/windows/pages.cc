#include "base/os/pages.h"

#include "base/os/windows/win32.h"

namespace sardonyx::os {

// Huge pages take a privilege that few accounts have, and can never be paged out.
std::byte* map_pages(std::size_t size) {
  return static_cast<std::byte*>(VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void expect_writes(std::byte* /*start*/, std::size_t /*size*/) {}

void unmap_pages(std::byte* start, std::size_t /*size*/) { VirtualFree(start, 0, MEM_RELEASE); }

}  // namespace sardonyx::os
