#include "base/os/clock.h"

#include "base/os/windows/win32.h"

namespace sardonyx::os {

std::chrono::nanoseconds coarse_now() { return std::chrono::milliseconds(GetTickCount64()); }

std::tm local_time(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  localtime_s(&local, &seconds);
  return local;
}

}  // namespace sardonyx::os
