#include "base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/os/posix/system.h"

namespace sardonyx::os {

void prefer_huge_pages(void* start, std::size_t size) { madvise(start, size, MADV_HUGEPAGE); }
void avoid_huge_pages(void* start, std::size_t size) { madvise(start, size, MADV_NOHUGEPAGE); }

void expect_writes(std::byte* start, std::size_t size) {
  // Older C libraries lack the name MADV_POPULATE_WRITE. Kernels before 5.14 refuse it, which does no harm.
  constexpr int kPopulateForWriting = 23;
  constexpr std::size_t kWorthACall = std::size_t{32} << 10;
  // Huge pages are left to the threads that write them.
  const std::size_t rest = size % kHugePage;
  if (rest < kWorthACall) return;
  std::byte* first = start + (size - rest);
  const std::size_t lead =
      reinterpret_cast<std::uintptr_t>(first) % static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(first - lead, rest + lead, kPopulateForWriting);
}

bool is_missing_page(const siginfo_t& info) {
  return info.si_code == BUS_ADRERR || info.si_code == BUS_OBJERR;
}
bool was_sent(const siginfo_t& info) { return info.si_code <= 0; }

}  // namespace sardonyx::os
