#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sardonyx {

/// Names one version of one file: its device, inode, size and times of change.
using FileIdentity = std::string;

/// A file's bytes, mapped read-only. Pipes and other files that cannot be mapped are read instead.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  /// None for a stream, or for a file changed so lately that another change could get the same timestamp.
  const std::optional<FileIdentity>& identity() const { return identity_; }

  /// Takes a part that has been consumed out of the process's resident memory. It stays readable.
  void evict(std::string_view part) const;

 private:
  std::string_view bytes_;
  std::string read_copy_;
  std::optional<FileIdentity> identity_;
  bool mapped_ = false;
};

/// A file that appears under its name whole, on `commit`, or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_writing() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace sardonyx
