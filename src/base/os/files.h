#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/export.h"

namespace sardonyx {

class FileMapping;

/// Names one version of one file: its device, inode, size and times of change.
using FileIdentity = std::string;

/// By absolute path.
using FileIdentities = std::map<std::filesystem::path, FileIdentity>;

/// None unless the path leads to a regular file.
SARDONYX_INTERNAL_API std::optional<FileIdentity> identity_of(const std::filesystem::path& path);

/// A file's bytes, mapped read-only. Small files, pipes and others that cannot be mapped are read instead.
///
/// Another program may write to the file meanwhile. Reading stays safe, but gives other bytes. So nothing
/// made from them counts until `require_unchanged` has passed.
class MappedFile {
 public:
  /// A file that is held open, and so can be read again after it has been removed or replaced.
  struct Opened;

  explicit MappedFile(const std::filesystem::path& path);
  /// Throws if it has been written to since it was opened.
  MappedFile(std::filesystem::path path, std::shared_ptr<const Opened> opened);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// None for a stream.
  const std::optional<FileIdentity>& identity() const { return identity_; }

  /// Throws if `bytes` may have changed. The file may have been renamed, replaced or removed while it is
  /// held open.
  void require_unchanged() const;
  /// Null once it is closed, and where a file that stays open could not be replaced.
  std::shared_ptr<const Opened> opened() const;
  /// Gives up the descriptor, of which a process has few.
  void close();
  /// For files that only make sense together. Throws unless this one is still at its path, and has been
  /// since `first` was opened.
  void require_in_place_since(const MappedFile& first) const;

  /// Takes a part that has been consumed out of the process's resident memory. It stays readable.
  void evict(std::string_view part) const;

 private:
  [[noreturn]] void fail_as_changed() const;

  std::filesystem::path path_;
  std::chrono::system_clock::time_point opened_at_ = std::chrono::system_clock::now();
  std::chrono::system_clock::time_point changed_at_;
  std::optional<FileIdentity> identity_;
  std::shared_ptr<const Opened> opened_;
  std::unique_ptr<FileMapping> mapping_;
  std::string read_copy_;
  std::string_view bytes_;
};

}  // namespace sardonyx
