#include "base/os/posix/file_status.h"

#include <ctime>
#include <thread>

#include "base/format.h"
#include "base/os/posix/system.h"

namespace sardonyx {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::system_clock;

Clock::time_point to_time(const timespec& time) {
  return Clock::from_time_t(time.tv_sec) +
         std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

Clock::time_point modified_at(const struct stat& status) { return to_time(os::modification_stamp(status)); }
Clock::time_point changed_at(const struct stat& status) { return to_time(os::change_stamp(status)); }

FileIdentity identity_from(const struct stat& status) {
  const timespec modified = os::modification_stamp(status);
  const timespec changed = os::change_stamp(status);
  return format("{} {} {} {} {} {} {}", status.st_dev, status.st_ino, status.st_size, modified.tv_sec,
                modified.tv_nsec, changed.tv_sec, changed.tv_nsec);
}

std::chrono::milliseconds grain_of(const struct stat& status) {
  const auto fraction = std::chrono::nanoseconds(os::change_stamp(status).tv_nsec);
  return fraction == 0ns ? 2000ms : fraction % 10ms == 0ns ? 10ms : 0ms;
}

void let_settle(const Descriptor& file, const struct stat& status) {
  const Clock::time_point stamp = changed_at(status);
  while (stamp <= Clock::now() && to_time(os::next_stamp()) <= stamp + grain_of(status))
    std::this_thread::sleep_for(500us);
  // A write stamps the file when it begins. This takes the file's lock, and so waits for one to end.
  lseek(file.number(), 0, SEEK_DATA);
}

}  // namespace sardonyx
