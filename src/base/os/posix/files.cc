#include "base/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/posix/descriptor.h"
#include "base/os/posix/file_mapping.h"
#include "base/os/posix/file_status.h"

namespace sardonyx {
namespace {

constexpr std::size_t kSmallestMapped = std::size_t{64} << 10;
constexpr std::size_t kLargestStream = std::size_t{2} << 30;

/// A regular file is read from its start, whatever the position of its descriptor, which threads may share.
std::string read_whole(const Descriptor& file, const struct stat& status, const std::filesystem::path& path) {
  const bool is_stream = !S_ISREG(status.st_mode);
  const std::size_t most = is_stream ? kLargestStream + 1 : static_cast<std::size_t>(status.st_size);
  std::string bytes;
  if (!is_stream) bytes.reserve(most);
  std::array<char, 1 << 16> chunk{};
  while (bytes.size() < most) {
    const std::size_t wanted = std::min(chunk.size(), most - bytes.size());
    const ssize_t count = is_stream ? read(file.number(), chunk.data(), wanted)
                                    : pread(file.number(), chunk.data(), wanted, std::ssize(bytes));
    if (count == 0) break;
    if (count > 0) bytes.append(chunk.data(), static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR)
      fail(ErrorCode::kFail, "Cannot read '{}': {}.", path.string(), last_system_error());
  }
  return bytes;
}

}  // namespace

std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return identity_from(status);
}

struct MappedFile::Opened {
  Descriptor file;
  struct stat status = {};

  bool is_at(const std::filesystem::path& path) const {
    struct stat there{};
    return stat(path.c_str(), &there) == 0 && there.st_dev == status.st_dev && there.st_ino == status.st_ino;
  }

  bool is_unchanged(const std::filesystem::path& path) const {
    struct stat now{};
    if (fstat(file.number(), &now) != 0) return false;
    // Being moved, or losing its name to a newer version, stamps a file too.
    const bool is_stamped = changed_at(now) != changed_at(status);
    return now.st_size == status.st_size && modified_at(now) == modified_at(status) &&
           (!is_stamped || now.st_nlink != status.st_nlink || now.st_nlink == 0 || !is_at(path));
  }
};

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  const auto opened = std::make_shared<Opened>();
  opened_ = opened;
  auto& [file, status] = *opened;
  file = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open() || fstat(file.number(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) {
      fail(ErrorCode::kNoSuchFile, "The file '{}' does not exist. Check the path.", path.string());
    }
    fail(ErrorCode::kFail, "Cannot open '{}': {}.", path.string(), last_system_error());
  }
  if (S_ISDIR(status.st_mode)) {
    fail(ErrorCode::kNoSuchFile, "'{}' is a folder. Give the path of a file inside it.", path.string());
  }
  if (!S_ISREG(status.st_mode)) {
    bytes_ = read_copy_ = read_whole(file, status, path);
    if (bytes_.size() > kLargestStream)
      fail(ErrorCode::kFail, "'{}' is a stream of more than 2 GB, which no ONNX file is.", path.string());
    return;
  }
  identity_ = identity_from(status);
  changed_at_ = changed_at(status);
  let_settle(file, status);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size >= kSmallestMapped) mapping_ = FileMapping::create(file.number(), size);
  if (mapping_) {
    bytes_ = mapping_->bytes();
    return;
  }
  bytes_ = read_copy_ = read_whole(file, status, path);
  if (!opened_->is_unchanged(path_)) fail_as_changed();
}

MappedFile::MappedFile(std::filesystem::path path, std::shared_ptr<const Opened> opened)
    : path_(std::move(path)), identity_(identity_from(opened->status)), opened_(std::move(opened)) {
  mapping_ = FileMapping::create(opened_->file.number(), static_cast<std::size_t>(opened_->status.st_size));
  if (!mapping_) read_copy_ = read_whole(opened_->file, opened_->status, path_);
  bytes_ = mapping_ ? mapping_->bytes() : read_copy_;
  if (!opened_->is_unchanged(path_))
    fail(ErrorCode::kFail, "'{}' has changed since it was loaded. Create a new session.", path_.string());
}

MappedFile::~MappedFile() = default;

void MappedFile::require_unchanged() const {
  if (!mapping_) return;
  if (opened_ ? !opened_->is_unchanged(path_) : identity_of(path_) != identity_) fail_as_changed();
  if (mapping_->has_lost_bytes())
    fail(ErrorCode::kFail, "Cannot read all of '{}'. Check the disk or the network that holds it.",
         path_.string());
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
       path_.string());
}

void MappedFile::evict(std::string_view part) const {
  if (mapping_) mapping_->evict(part);
}

}  // namespace sardonyx
