#include "base/os/shared/stamps.h"

#include <thread>

#include "base/format.h"

namespace sardonyx::os {

using namespace std::chrono_literals;

FileIdentity identity_from(const FileStatus& status) {
  return format("{} {} {} {} {} {} {}", status.device, status.inode, status.size, status.modified / 1s,
                (status.modified % 1s).count(), status.changed / 1s, (status.changed % 1s).count());
}

std::chrono::milliseconds grain_of(const FileStatus& status) {
  const Stamp fraction = status.changed % 1s;
  return fraction == 0ns ? 2000ms : fraction % 10ms == 0ns ? 10ms : 0ms;
}

void let_settle(const Descriptor& file, const FileStatus& status) {
  // A stamp in the future is another machine's clock. Ours may count in whole microseconds.
  const auto is_past = [&] {
    return status.changed < std::chrono::system_clock::now().time_since_epoch() + 1us;
  };
  while (is_past() && next_stamp() <= status.changed + grain_of(status)) std::this_thread::sleep_for(500us);
  await_write(file);
}

}  // namespace sardonyx::os
