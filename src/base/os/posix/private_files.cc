#include "base/os/private_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/integers.h"
#include "base/os/posix/system.h"
#include "base/os/shared/stamps.h"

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
  fail("it cannot be made: {}", last_error());
}

}  // namespace

std::string user_id() { return std::to_string(geteuid()); }

void make_private_folder(const fs::path& path) {
  make_folders(path);
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) fail("it cannot be opened: {}", last_error());
  require(S_ISDIR(status.st_mode), "it is a link or a file");
  require(status.st_uid == geteuid(), "it belongs to another user");
  const bool is_private =
      (status.st_mode & kOthers) == 0 || chmod(path.c_str(), status.st_mode & S_IRWXU) == 0;
  const bool only_we_write = is_private || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  require(only_we_write && void_access_list(path), "other users may write to it");
}

void require_safe_mappings() { require(!blocks_bus_errors(), "this thread blocks SIGBUS"); }

uint64_t room_in(const fs::path& folder) {
  std::error_code unknown;  // Then there seems to be no end of room.
  const uint64_t free = fs::space(folder, unknown).available;
  // A write beyond this limit would end the process.
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? std::min<uint64_t>(free, limit.rlim_cur) : free;
}

bool identity_follows_content(const fs::path& path, const FileIdentity& identity) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto status = [&] { return status_of(file).value_or(FileStatus()); };
  // Images and stores of objects make up their timestamps, in whole seconds.
  if (!file.is_open() || grain_of(status()).count() != 0 || !notices_mapped_writes(file)) return false;
  // A write through a mapping stamps the file only if it is the first since the page was saved.
  return fsync(file.number()) == 0 && identity_from(status()) == identity;
}

Descriptor PrivateFile::open_if_private(const fs::path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  const bool is_private = fstat(file.number(), &status) == 0 && status.st_uid == geteuid() &&
                          (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? std::move(file) : Descriptor();
}

void PrivateFile::expect_reads(size_t size) const {
  char* start = const_cast<char*>(bytes().data());
  const auto whole = std::min<size_t>(round_up(static_cast<int64_t>(size), getpagesize()), bytes().size());
  // What has to come from the disk then arrives in huge pages, where the file system has them.
  prefer_huge_pages(start, whole);
  avoid_huge_pages(start + whole, bytes().size() - whole);
  madvise(start + whole, bytes().size() - whole, MADV_RANDOM);
}

}  // namespace sardonyx::os
