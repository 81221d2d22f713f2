#include "base/os/shared/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <system_error>

#include "base/os/atomic_file.h"
#include "base/os/posix/system.h"

namespace sardonyx {

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

bool remove_file(const std::filesystem::path& path) {
  return std::remove(path.c_str()) == 0 || errno == ENOENT;
}

namespace os {
namespace {

namespace fs = std::filesystem;

/// What does not fit wraps, and so still tells versions apart.
Stamp stamp_from(const timespec& time) {
  return Stamp(static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec));
}

FileStatus status_from(const struct stat& status) {
  using enum FileStatus::Kind;
  return {.kind = S_ISREG(status.st_mode)   ? kRegular
                  : S_ISDIR(status.st_mode) ? kFolder
                                            : kStream,
          .device = static_cast<uint64_t>(status.st_dev),
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .links = status.st_nlink,
          .modified = stamp_from(modification_stamp(status)),
          .changed = stamp_from(change_stamp(status))};
}

template <class Transfer>
std::optional<size_t> uninterrupted(const Transfer& transfer) {
  for (;;) {
    if (const ssize_t count = transfer(); count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) return {};
  }
}

/// False if the file was taken for abandoned just before.
bool lock(const Descriptor& file) {
  if (flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  struct stat status{};
  return fstat(file.number(), &status) != 0 || status.st_nlink > 0;
}

/// As far as the process may and the file system can.
void copy_permissions(const fs::path& from, const struct stat& status, const Descriptor& to) {
  const bool has_group = fchown(to.number(), status.st_uid, status.st_gid) == 0 ||
                         fchown(to.number(), static_cast<uid_t>(-1), status.st_gid) == 0;
  copy_access_list(from, to);
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // Another group gets only what everyone had.
  if (!has_group) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  fchmod(to.number(), mode);
}

}  // namespace

std::string last_error() { return std::generic_category().message(errno); }
bool last_error_is_absence() { return errno == ENOENT || errno == ENOTDIR; }
bool last_error_is_presence() { return errno == EEXIST; }

std::optional<FileStatus> status_of(const Descriptor& file) {
  struct stat status{};
  return fstat(file.number(), &status) == 0 ? std::optional(status_from(status)) : std::nullopt;
}

std::optional<FileStatus> status_of(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status_from(status)) : std::nullopt;
}

Stamp next_stamp() { return stamp_from(file_clock_now()); }

// A write stamps the file when it begins. This takes the file's lock, and so waits for one to end.
void await_write(const Descriptor& file) { lseek(file.number(), 0, SEEK_DATA); }

Descriptor open_to_read(const fs::path& path) { return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

Descriptor open_stream_to_write(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
}

bool open_files_hinder_nobody() { return true; }

std::optional<size_t> read_some(const Descriptor& file, std::span<char> room,
                                std::optional<uint64_t> offset) {
  return uninterrupted([&] {
    return offset ? pread(file.number(), room.data(), room.size(), static_cast<off_t>(*offset))
                  : read(file.number(), room.data(), room.size());
  });
}

std::optional<size_t> write_some(const Descriptor& file, std::string_view bytes) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;  // macOS refuses 2 GB.
  return uninterrupted(
      [&] { return write(file.number(), bytes.data(), std::min(bytes.size(), kMostAtOnce)); });
}

std::optional<Descriptor> create_locked(const fs::path& path, const fs::path& like) {
  struct stat status{};
  const bool inherits = stat(like.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, inherits ? 0600 : 0666));
  if (file.is_open() ? !lock(file) : errno == EEXIST) return {};
  if (file.is_open() && inherits) copy_permissions(like, status, file);
  return file;
}

void stop_writing(Descriptor& /*file*/) {}

// The lock decides, since a process's number means nothing in another container. But a draft exists for a
// moment before it is locked, so a fresh one is left alone while its number is in use.
void remove_if_abandoned(const fs::path& path, std::int64_t maker) {
  constexpr std::time_t kFreshSeconds = 60;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const bool may_live = maker != getpid() && (kill(static_cast<pid_t>(maker), 0) == 0 || errno == EPERM);
  if (may_live && std::time(nullptr) - status.st_mtime < kFreshSeconds) return;
  if (flock(file.number(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
}

bool rename_over(const fs::path& from, const fs::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}
bool add_hard_link(const fs::path& file, const fs::path& name) {
  return link(file.c_str(), name.c_str()) == 0;
}

}  // namespace os
}  // namespace sardonyx
