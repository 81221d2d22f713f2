#include <fcntl.h>
#include <sys/acl.h>

#include <ctime>
#include <memory>
#include <type_traits>

#include "base/os/posix/system.h"

namespace sardonyx::os {
namespace {

struct FreeAccessList {
  void operator()(acl_t list) const { acl_free(list); }
};
using AccessList = std::unique_ptr<std::remove_pointer_t<acl_t>, FreeAccessList>;

}  // namespace

timespec modification_stamp(const struct stat& status) { return status.st_mtimespec; }
timespec change_stamp(const struct stat& status) { return status.st_ctimespec; }

timespec file_clock_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

bool flush_to_disk(const Descriptor& file) {
  // `fsync` leaves the bytes in the drive's cache, but is all that some network volumes offer.
  if (fcntl(file.number(), F_FULLFSYNC) == 0) return true;
  return errno != EIO && errno != ENOSPC && errno != EDQUOT && fsync(file.number()) == 0;
}

void copy_access_list(const std::filesystem::path& from, const Descriptor& to) {
  AccessList list(acl_get_file(from.c_str(), ACL_TYPE_EXTENDED));
  if (!list) list.reset(acl_init(0));
  if (list) acl_set_fd_np(to.number(), list.get(), ACL_TYPE_EXTENDED);
}

// A list overrides the mode here, and a new folder inherits one.
bool void_access_list(const std::filesystem::path& folder) {
  const AccessList list(acl_get_link_np(folder.c_str(), ACL_TYPE_EXTENDED));
  acl_entry_t first = nullptr;
  if (!list || acl_get_entry(list.get(), ACL_FIRST_ENTRY, &first) != 0) return true;
  const AccessList empty(acl_init(0));
  return empty && acl_set_link_np(folder.c_str(), ACL_TYPE_EXTENDED, empty.get()) == 0;
}

}  // namespace sardonyx::os
