#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace sardonyx::os {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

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
#ifdef MADV_HUGEPAGE
  madvise(start + lead, length, MADV_HUGEPAGE);
#endif
  return start + lead;
}

void expect_writes([[maybe_unused]] std::byte* start, [[maybe_unused]] std::size_t size) {
#ifdef MADV_POPULATE_WRITE
  constexpr std::size_t kWorthACall = std::size_t{32} << 10;
  // Huge pages are left to the threads that write them.
  const std::size_t rest = size % kHugePage;
  if (rest < kWorthACall) return;
  std::byte* first = start + (size - rest);
  const std::size_t lead =
      reinterpret_cast<std::uintptr_t>(first) % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(first - lead, rest + lead, MADV_POPULATE_WRITE);
#endif
}

void unmap_pages(std::byte* start, std::size_t size) { munmap(start, size); }

}  // namespace sardonyx::os
