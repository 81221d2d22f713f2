#include "base/os/posix/file_status.h"

#include <ctime>
#include <thread>

#include "base/format.h"

namespace sardonyx {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::system_clock;

Clock::time_point to_time(const timespec& time) {
  return Clock::from_time_t(time.tv_sec) +
         std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(time.tv_nsec));
}

#ifdef __APPLE__
timespec modified(const struct stat& status) { return status.st_mtimespec; }
timespec changed(const struct stat& status) { return status.st_ctimespec; }
#else
timespec modified(const struct stat& status) { return status.st_mtim; }
timespec changed(const struct stat& status) { return status.st_ctim; }
#endif

/// The earliest timestamp that a write could get now.
Clock::time_point file_clock_now() {
#ifdef CLOCK_REALTIME_COARSE
  if (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0) return to_time(now);
#endif
  return Clock::now();
}

}  // namespace

Clock::time_point modified_at(const struct stat& status) { return to_time(modified(status)); }
Clock::time_point changed_at(const struct stat& status) { return to_time(changed(status)); }

FileIdentity identity_from(const struct stat& status) {
  return format("{} {} {} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, modified(status).tv_sec,
                modified(status).tv_nsec, changed(status).tv_sec, changed(status).tv_nsec);
}

std::chrono::milliseconds grain_of(const struct stat& status) {
  const auto fraction = std::chrono::nanoseconds(changed(status).tv_nsec);
  return fraction == 0ns ? 2000ms : fraction % 10ms == 0ns ? 10ms : 0ms;
}

void let_settle(const Descriptor& file, const struct stat& status) {
  const Clock::time_point stamp = changed_at(status);
  while (stamp <= Clock::now() && file_clock_now() <= stamp + grain_of(status))
    std::this_thread::sleep_for(500us);
#ifdef SEEK_DATA
  // A write stamps the file when it begins. This takes the file's lock, and so waits for one to end.
  lseek(file.number(), 0, SEEK_DATA);
#endif
}

}  // namespace sardonyx
