#include "base/os/atomic_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "base/os/posix/descriptor.h"
#include "base/os/posix/system.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

/// Reports `errno`.
[[noreturn]] void fail_writing(const fs::path& path) {
  const std::string cause = last_system_error();
  fail(ErrorCode::kFail, "Cannot write '{}': {}. Check that its folder exists, is writable and has room.",
       path.string(), cause);
}

void write_all(const Descriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.number(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_writing(path);
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
}

/// How the names of drafts begin. A long name is cut, between characters, to leave room for the rest.
std::string prefix_of(const fs::path& base) {
  std::string name = base.filename().string();
  size_t length = std::min<size_t>(name.size(), 220);
  while (length > 0 && (name[length] & 0xC0) == 0x80) --length;
  name.resize(length);
  return name + '.';
}

/// The process in a draft's name; none if the name is not a draft's.
std::optional<pid_t> maker_of(std::string_view name, std::string_view prefix, std::string_view kind) {
  if (!name.starts_with(prefix)) return {};
  const char* end = name.data() + name.size();
  pid_t process = 0;
  unsigned number = 0;
  const char* next = std::from_chars(name.data() + prefix.size(), end, process).ptr;
  if (process <= 0 || next == end || *next != '-') return {};
  const auto rest = std::from_chars(next + 1, end, number);
  if (rest.ec != std::errc() || std::string_view(rest.ptr, end) != format(".{}", kind)) return {};
  return process;
}

/// The lock decides, since a process's number means nothing in another container. But a draft exists for a
/// moment before it is locked, so a fresh one is left alone while its number is in use.
bool is_abandoned(const Descriptor& file, pid_t maker) {
  constexpr std::time_t kFreshSeconds = 60;
  struct stat status{};
  if (fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const bool may_live = maker != getpid() && (kill(maker, 0) == 0 || errno == EPERM);
  if (may_live && std::time(nullptr) - status.st_mtime < kFreshSeconds) return false;
  return flock(file.number(), LOCK_SH | LOCK_NB) == 0;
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
  os::copy_access_list(from, to);
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // Another group gets only what everyone had.
  if (!has_group) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  fchmod(to.number(), mode);
}

}  // namespace

fs::path link_target(const fs::path& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code is_no_link;
    const fs::path next = fs::read_symlink(target, is_no_link);
    if (is_no_link) return target;
    target = target.parent_path() / next;
  }
  errno = ELOOP;
  fail_writing(path);
}

Draft::Draft(const fs::path& base, std::string_view kind, const fs::path& like, fs::path meant)
    : meant_(std::move(meant)) {
  static std::atomic<unsigned> drafts_made{0};
  struct stat status{};
  const bool inherits = stat(like.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  do {
    path_ = base.parent_path() / format("{}{}-{}.{}", prefix_of(base), getpid(), drafts_made++, kind);
    file_.reset();
    file_ = std::make_unique<Descriptor>(
        open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, inherits ? 0600 : 0666));
  } while (file_->is_open() ? !lock(*file_) : errno == EEXIST);
  if (!file_->is_open()) fail_writing(meant_);
  if (inherits) copy_permissions(like, status, *file_);
}

Draft::~Draft() {
  if (!is_kept_) unlink(path_.c_str());
}

void Draft::write(std::string_view bytes) { write_all(*file_, bytes, meant_); }

void Draft::flush() {
  if (!os::flush_to_disk(*file_)) fail_writing(meant_);
}

void Draft::clear_abandoned(const fs::path& base, std::string_view kind) {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir((base.parent_path() / ".").c_str()));
  if (!folder) return;
  const std::string prefix = prefix_of(base);
  while (const dirent* entry = readdir(folder.get())) {
    const std::optional<pid_t> maker = maker_of(entry->d_name, prefix, kind);
    if (!maker) continue;
    const Descriptor file(
        openat(dirfd(folder.get()), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file.is_open() && is_abandoned(file, *maker)) unlinkat(dirfd(folder.get()), entry->d_name, 0);
  }
}

AtomicFile::AtomicFile(fs::path path, const fs::path& like) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  // A temporary file that is reached through /dev/fd has no name under which it could be replaced.
  if (exists && (!S_ISREG(status.st_mode) || status.st_nlink == 0)) {
    stream_ = std::make_unique<Descriptor>(open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!stream_->is_open()) fail_writing(path_);
    return;
  }
  target_ = link_target(path_);
  Draft::clear_abandoned(target_, Draft::kPartial);
  draft_.emplace(target_, Draft::kPartial, exists ? target_ : like, path_);
}

AtomicFile::~AtomicFile() = default;

void AtomicFile::write(std::string_view bytes) {
  draft_ ? draft_->write(bytes) : write_all(*stream_, bytes, path_);
}

void AtomicFile::commit() {
  if (!draft_) return;
  draft_->flush();
  if (rename(draft_->path().c_str(), target_.c_str()) != 0) fail_writing(path_);
  draft_->keep();
  draft_.reset();
  stream_ = std::make_unique<Descriptor>();  // Closed, so that a later write fails.
}

bool replace_with_hard_link(const fs::path& path, const fs::path& file) {
  // The name of a draft is borrowed, so that a link left by a killed process is cleared away too.
  const fs::path target = link_target(path);
  try {
    const Draft name(target, Draft::kPartial, {}, path);
    return unlink(name.path().c_str()) == 0 && link(file.c_str(), name.path().c_str()) == 0 &&
           rename(name.path().c_str(), target.c_str()) == 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace sardonyx
