#include "base/os/files.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/file_mapping.h"
#include "base/os/shared/stamps.h"
#include "base/os/text.h"

namespace sardonyx {
namespace {

using os::FileStatus;

constexpr std::size_t kSmallestMapped = std::size_t{64} << 10;
constexpr std::size_t kLargestStream = std::size_t{2} << 30;

/// A regular file is read from its start, whatever the position of its descriptor, which threads may share.
std::string read_whole(const Descriptor& file, const FileStatus& status, const std::filesystem::path& path) {
  const std::size_t most = status.is_regular() ? static_cast<std::size_t>(status.size) : kLargestStream + 1;
  std::string bytes;
  if (status.is_regular()) bytes.reserve(most);
  std::string chunk(std::min<std::size_t>(most, 1 << 16), '\0');
  while (bytes.size() < most) {
    const std::span<char> room(chunk.data(), std::min(chunk.size(), most - bytes.size()));
    const auto offset = status.is_regular() ? std::optional<std::uint64_t>(bytes.size()) : std::nullopt;
    const std::optional<std::size_t> count = os::read_some(file, room, offset);
    if (!count) {
      const std::string cause = os::last_error();
      fail(ErrorCode::kFail, "Cannot read '{}': {}.", to_utf8(path), cause);
    }
    if (*count == 0) break;
    bytes.append(chunk.data(), *count);
  }
  return bytes;
}

[[noreturn]] void fail_opening(const std::filesystem::path& path) {
  if (os::last_error_is_absence())
    fail(ErrorCode::kNoSuchFile, "The file '{}' does not exist. Check the path.", to_utf8(path));
  const std::string cause = os::last_error();
  fail(ErrorCode::kFail, "Cannot open '{}': {}.", to_utf8(path), cause);
}

}  // namespace

std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  const std::optional<FileStatus> status = os::status_of(path);
  if (!status || !status->is_regular()) return {};
  return os::identity_from(*status);
}

struct MappedFile::Opened {
  Descriptor file;
  FileStatus status;

  bool is_at(const std::filesystem::path& path) const {
    const std::optional<FileStatus> there = os::status_of(path);
    return there && there->device == status.device && there->inode == status.inode;
  }

  bool is_unchanged(const std::filesystem::path& path) const {
    const std::optional<FileStatus> now = os::status_of(file);
    if (!now || now->size != status.size || now->modified != status.modified) return false;
    // Being moved, or losing its name to a newer version, stamps a file too.
    return now->changed == status.changed || now->links != status.links || now->links == 0 || !is_at(path);
  }
};

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const auto opened = std::make_shared<Opened>();
  opened_ = opened;
  auto& [file, status] = *opened;
  file = os::open_to_read(path);
  const std::optional<FileStatus> found = file.is_open() ? os::status_of(file) : std::nullopt;
  if (!found) fail_opening(path);
  status = *found;
  if (status.kind == FileStatus::Kind::kFolder)
    fail(ErrorCode::kNoSuchFile, "'{}' is a folder. Give the path of a file inside it.", to_utf8(path));
  if (!status.is_regular()) {
    bytes_ = read_copy_ = read_whole(file, status, path);
    if (bytes_.size() > kLargestStream)
      fail(ErrorCode::kFail, "'{}' is a stream of more than 2 GB, which no ONNX file is.", to_utf8(path));
    return;
  }
  identity_ = os::identity_from(status);
  changed_at_ += std::chrono::duration_cast<std::chrono::system_clock::duration>(status.changed);
  os::let_settle(file, status);
  if (status.size >= kSmallestMapped)
    mapping_ = FileMapping::create(file, static_cast<std::size_t>(status.size));
  if (mapping_) {
    bytes_ = mapping_->bytes();
    return;
  }
  bytes_ = read_copy_ = read_whole(file, status, path);
  if (!opened_->is_unchanged(path_)) fail_as_changed();
}

MappedFile::MappedFile(std::filesystem::path path, std::shared_ptr<const Opened> opened)
    : path_(std::move(path)), identity_(os::identity_from(opened->status)), opened_(std::move(opened)) {
  mapping_ = FileMapping::create(opened_->file, static_cast<std::size_t>(opened_->status.size));
  if (!mapping_) read_copy_ = read_whole(opened_->file, opened_->status, path_);
  bytes_ = mapping_ ? mapping_->bytes() : read_copy_;
  if (!opened_->is_unchanged(path_))
    fail(ErrorCode::kFail, "'{}' has changed since it was loaded. Create a new session.", to_utf8(path_));
}

MappedFile::~MappedFile() = default;

void MappedFile::require_unchanged() const {
  if (!mapping_) return;
  if (opened_ ? !opened_->is_unchanged(path_) : identity_of(path_) != identity_) fail_as_changed();
  if (mapping_->has_lost_bytes())
    fail(ErrorCode::kFail, "Cannot read all of '{}'. Check the disk or the network that holds it.",
         to_utf8(path_));
}

std::shared_ptr<const MappedFile::Opened> MappedFile::opened() const {
  return os::open_files_hinder_nobody() ? opened_ : nullptr;
}

void MappedFile::close() { opened_.reset(); }

void MappedFile::require_in_place_since(const MappedFile& first) const {
  if (!identity_) return;
  // A timestamp in the future is another machine's clock.
  const bool is_newer = this != &first && first.opened_at_ < changed_at_ && changed_at_ <= opened_at_;
  if (is_newer || identity_of(path_) != identity_) fail_as_changed();
}

void MappedFile::fail_as_changed() const {
  fail(ErrorCode::kFail, "'{}' changed while it was being loaded. Load it again once it has been written.",
       to_utf8(path_));
}

void MappedFile::evict(std::string_view part) const {
  if (mapping_) mapping_->evict(part);
}

}  // namespace sardonyx
