#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "base/os/descriptor.h"

namespace sardonyx {

/// A read-only mapping that survives the loss of its file's bytes: once a lost page is touched, all read as
/// zeros. That takes a handler for faults, which passes on every one that is not about such a mapping.
class FileMapping {
 public:
  /// Null if the file cannot be mapped, or not safely.
  static std::unique_ptr<FileMapping> create(const Descriptor& file, std::size_t size);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  std::string_view bytes() const { return bytes_; }
  /// Whether some of the bytes could not be read.
  bool has_lost_bytes() const { return has_lost_bytes_; }

  /// Takes the file's pages out of resident memory. They stay readable.
  void evict(std::string_view part) const;

  /// Another mapping for the same file, all of whose bytes are lost already. Null if there can be none.
  std::unique_ptr<FileMapping> lost_bytes(const Descriptor& file, std::size_t size) const;

 private:
  friend class MappingFaults;

  /// Null if `start` is, or if the handler would not see a fault.
  static std::unique_ptr<FileMapping> watched(const void* start, std::size_t size);
  explicit FileMapping(std::string_view bytes) : bytes_(bytes) {}
  bool holds(const char* address) const {
    return !std::less{}(address, bytes_.data()) && std::less{}(address, bytes_.data() + bytes_.size());
  }
  bool replace_with_zeros();

  std::string_view bytes_;
  std::atomic<bool> has_lost_bytes_ = false;
  /// Keeps writers out, where the system can.
  Descriptor guard_;
};

}  // namespace sardonyx
