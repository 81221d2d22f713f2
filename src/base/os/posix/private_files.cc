#include "base/os/private_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/integers.h"
#include "base/os/posix/file_mapping.h"
#include "base/os/posix/file_status.h"
#include "base/os/posix/system.h"

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kOthers = S_IRWXG | S_IRWXO;

void make_folders(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && path.has_relative_path()) {
    make_folders(path.parent_path());
    if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return;
  }
  fail("it cannot be made: {}", last_system_error());
}

uint64_t stamp_from(const struct stat& status) {
  return static_cast<uint64_t>(changed_at(status).time_since_epoch().count()) +
         static_cast<uint64_t>(status.st_size);
}

struct stat status_of(const Descriptor& file) {
  struct stat status{};
  fstat(file.number(), &status);
  return status;
}

}  // namespace

std::string user_id() { return std::to_string(geteuid()); }

void make_private_folder(const fs::path& path) {
  make_folders(path);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) fail("it cannot be opened: {}", last_system_error());
  require(S_ISDIR(status.st_mode), "it is a link or a file");
  require(status.st_uid == geteuid(), "it belongs to another user");
  const bool is_private =
      (status.st_mode & kOthers) == 0 || chmod(path.c_str(), status.st_mode & S_IRWXU) == 0;
  const bool only_we_write = is_private || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  require(only_we_write && void_access_list(path), "other users may write to it");
}

void require_safe_mappings() { require(FileMapping::is_safe_on_this_thread(), "this thread blocks SIGBUS"); }

uint64_t room_in(const fs::path& folder) {
  std::error_code unknown;  // Then there seems to be no end of room.
  const uint64_t free = fs::space(folder, unknown).available;
  // A write beyond this limit would end the process.
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? std::min<uint64_t>(free, limit.rlim_cur) : free;
}

bool identity_follows_content(const fs::path& path, const FileIdentity& identity) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // Images and stores of objects make up their timestamps, in whole seconds.
  if (!file.is_open() || grain_of(status_of(file)).count() != 0 || !notices_mapped_writes(file)) return false;
  // A write through a mapping stamps the file only if it is the first since the page was saved.
  return fsync(file.number()) == 0 && identity_from(status_of(file)) == identity;
}

Tripwire::Tripwire(std::unique_ptr<FileMapping> mapping) : mapping_(std::move(mapping)) {}
Tripwire::~Tripwire() = default;
const void* Tripwire::address() const { return mapping_->bytes().data(); }
bool Tripwire::was_read() const { return mapping_->has_lost_bytes(); }

PrivateFile::PrivateFile() = default;
PrivateFile::~PrivateFile() = default;

std::unique_ptr<PrivateFile> PrivateFile::open(const fs::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const struct stat status = status_of(file);
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return nullptr;
  std::unique_ptr<PrivateFile> opened(new PrivateFile);
  opened->mapping_ = FileMapping::create(file.number(), static_cast<size_t>(status.st_size));
  opened->file_ = std::make_unique<Descriptor>(std::move(file));
  return opened->mapping_ ? std::move(opened) : nullptr;
}

std::string_view PrivateFile::bytes() const { return mapping_->bytes(); }
bool PrivateFile::has_lost_bytes() const { return mapping_->has_lost_bytes(); }
bool PrivateFile::is_cut_short() const { return status_of(*file_).st_size < std::ssize(bytes()); }

uint64_t PrivateFile::stamp() const { return stamp_from(status_of(*file_)); }

uint64_t PrivateFile::settled_stamp() const {
  const struct stat status = status_of(*file_);
  let_settle(*file_, status);
  return stamp_from(status);
}

void PrivateFile::expect_reads(size_t size) const {
  char* start = const_cast<char*>(bytes().data());
  const auto whole = std::min<size_t>(round_up(static_cast<int64_t>(size), getpagesize()), bytes().size());
  // What has to come from the disk then arrives in huge pages, where the file system has them.
  prefer_huge_pages(start, whole);
  avoid_huge_pages(start + whole, bytes().size() - whole);
  madvise(start + whole, bytes().size() - whole, MADV_RANDOM);
}

std::unique_ptr<Tripwire> PrivateFile::tripwire(size_t size) const {
  // Pages beyond the end of a file fault like those that it has lost.
  const int64_t beyond = round_up(std::ssize(bytes()), int64_t{4} << 20) + (int64_t{4} << 20);
  std::unique_ptr<FileMapping> mapping = FileMapping::create(file_->number(), size, beyond);
  return mapping ? std::make_unique<Tripwire>(std::move(mapping)) : nullptr;
}

}  // namespace sardonyx::os
