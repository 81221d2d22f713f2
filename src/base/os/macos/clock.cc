#include "base/os/clock.h"

namespace sardonyx::os {

// The approximate clocks advance only when threads switch, and the exact one needs no system call either.
std::chrono::nanoseconds coarse_now() {
  return std::chrono::nanoseconds(clock_gettime_nsec_np(CLOCK_UPTIME_RAW));
}

}  // namespace sardonyx::os
