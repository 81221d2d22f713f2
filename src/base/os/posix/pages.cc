#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/os/posix/system.h"

namespace sardonyx::os {

std::byte* map_pages(std::size_t size) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t length = (size + page - 1) / page * page;
  const std::size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapping = mmap(nullptr, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapping);
  if (slack == 0) return start;

  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const std::size_t lead = -address % kHugePage;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + length, slack - lead);
  prefer_huge_pages(start + lead, length);
  return start + lead;
}

void unmap_pages(std::byte* start, std::size_t size) { munmap(start, size); }

}  // namespace sardonyx::os
