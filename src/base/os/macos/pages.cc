#include "base/os/pages.h"

#include "base/os/posix/system.h"

namespace sardonyx::os {

// macOS takes none of this advice.
void prefer_huge_pages(void* /*start*/, std::size_t /*size*/) {}
void avoid_huge_pages(void* /*start*/, std::size_t /*size*/) {}
void expect_writes(std::byte* /*start*/, std::size_t /*size*/) {}

bool is_missing_page(const siginfo_t& info) {
  // On Arm, the kernel calls every bus error a misaligned address.
  return info.si_code == BUS_ADRERR || info.si_code == BUS_OBJERR || info.si_code == BUS_ADRALN;
}

bool was_sent(const siginfo_t& info) { return !is_missing_page(info); }

}  // namespace sardonyx::os
