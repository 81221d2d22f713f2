#include "base/os/private_files.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include <algorithm>

#include "base/integers.h"
#include "base/os/posix/file_mapping.h"
#include "base/os/posix/file_status.h"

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

/// Such a file system notices no write through a mapping.
bool lies_in_memory([[maybe_unused]] const Descriptor& file) {
#ifdef __linux__
  struct statfs system{};
  return fstatfs(file.number(), &system) != 0 || system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
#else
  return false;
#endif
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

std::string_view build_id_among(std::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes.data());
    const auto start = std::min<size_t>(round_up(sizeof note + note.n_namesz, alignment), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU"))
      return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min<size_t>(start + round_up(note.n_descsz, alignment), notes.size()));
  }
  return {};
}

/// Stops at the program or library that this function lies in.
int read_own_build_id(dl_phdr_info* image, size_t /*size*/, void* id) {
  const std::span segments(image->dlpi_phdr, image->dlpi_phnum);
  const auto holds_this_code = [&](const ElfW(Phdr) & segment) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(&read_own_build_id) - image->dlpi_addr;
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  auto& found = *static_cast<std::string_view*>(id);
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE || !found.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(image->dlpi_addr + segment.p_vaddr);
    found = build_id_among({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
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
  require(is_private || (status.st_mode & (S_IWGRP | S_IWOTH)) == 0, "other users may write to it");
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
  if (!file.is_open() || grain_of(status_of(file)).count() != 0 || lies_in_memory(file)) return false;
  // A write through a mapping stamps the file only if it is the first since the page was saved.
  return fsync(file.number()) == 0 && identity_from(status_of(file)) == identity;
}

std::string_view build_id() {
  std::string_view id;
  dl_iterate_phdr(read_own_build_id, &id);
  return id;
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
#ifdef MADV_HUGEPAGE
  // What has to come from the disk then arrives in huge pages, where the file system has them.
  madvise(start, whole, MADV_HUGEPAGE);
  madvise(start + whole, bytes().size() - whole, MADV_NOHUGEPAGE);
#endif
  madvise(start + whole, bytes().size() - whole, MADV_RANDOM);
}

std::unique_ptr<Tripwire> PrivateFile::tripwire(size_t size) const {
  // Pages beyond the end of a file fault like those that it has lost.
  const int64_t beyond = round_up(std::ssize(bytes()), int64_t{4} << 20) + (int64_t{4} << 20);
  std::unique_ptr<FileMapping> mapping = FileMapping::create(file_->number(), size, beyond);
  return mapping ? std::make_unique<Tripwire>(std::move(mapping)) : nullptr;
}

}  // namespace sardonyx::os
