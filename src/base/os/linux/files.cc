#include <sys/xattr.h>

#include <ctime>
#include <string>

#include "base/os/posix/system.h"

namespace sardonyx::os {

timespec modification_stamp(const struct stat& status) { return status.st_mtim; }
timespec change_stamp(const struct stat& status) { return status.st_ctim; }

timespec file_clock_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now;
}

bool flush_to_disk(const Descriptor& file) { return fsync(file.number()) == 0; }

void copy_access_list(const std::filesystem::path& from, const Descriptor& to) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(1 << 16, '\0');
  if (const ssize_t size = getxattr(from.c_str(), kName, list.data(), list.size()); size > 0) {
    fsetxattr(to.number(), kName, list.data(), static_cast<size_t>(size), 0);
  } else {
    fremovexattr(to.number(), kName);
  }
}

}  // namespace sardonyx::os
