#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace sardonyx {

/// A read-only mapping that survives the truncation of its file: once a lost page is touched, all read as
/// zeros.
///
/// That takes a handler for SIGBUS. It is installed only while a mapping exists, and passes every signal that
/// is not about one on to the handler that the process had.
class FileMapping {
 public:
  static bool is_safe_on_this_thread();
  /// Null if the file cannot be mapped, or not safely.
  static std::unique_ptr<FileMapping> create(int descriptor, std::size_t size, std::int64_t offset = 0);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  std::string_view bytes() const { return bytes_; }
  /// Whether some of the bytes could not be read.
  bool has_lost_bytes() const { return has_lost_bytes_; }

  /// Takes the file's pages out of resident memory. They stay readable.
  void evict(std::string_view part) const;

 private:
  friend class BusErrors;

  explicit FileMapping(std::string_view bytes) : bytes_(bytes) {}
  /// False if the address lies elsewhere.
  bool replace_with_zeros(const char* address);

  std::string_view bytes_;
  std::atomic<bool> has_lost_bytes_ = false;
};

}  // namespace sardonyx
