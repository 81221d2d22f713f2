#pragma once

// Files that one user keeps for later processes.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/os/files.h"

namespace sardonyx {

class Descriptor;

namespace os {

/// Tells the user from the machine's others, and may stand in a file's name.
std::string user_id();

/// Makes the folder, and any that are missing above it, for this user alone. Throws, with what is wrong with
/// "it", unless no other user can then write there.
void make_private_folder(const std::filesystem::path& path);

/// Throws, with the reason, unless the calling thread can open a `PrivateFile`.
void require_safe_mappings();

/// The size of the largest file that this process could write into the folder now.
std::uint64_t room_in(const std::filesystem::path& folder);

/// Whether the file has this identity now, and no write could leave it so. It may wait for the disk.
bool identity_follows_content(const std::filesystem::path& path, const FileIdentity& identity);

/// Bytes that differ between any two builds of the code that this is linked into. Empty if there are none.
std::string_view build_id();

/// Addresses that hold nothing. Reading them gives zeros, and is noticed.
class Tripwire {
 public:
  explicit Tripwire(std::unique_ptr<FileMapping> mapping);
  ~Tripwire();

  const void* address() const;
  bool was_read() const;

 private:
  std::unique_ptr<FileMapping> mapping_;
};

/// A file that stays mapped for long, and shares its pages with other processes. Reading it stays safe
/// whatever becomes of the file, but may then give other bytes.
class PrivateFile {
 public:
  /// Null unless it is a regular file that only this user can have written, and can be mapped.
  static std::unique_ptr<PrivateFile> open(const std::filesystem::path& path);
  ~PrivateFile();

  std::string_view bytes() const;
  /// Whether some of them could not be read. All are zeros from then on.
  bool has_lost_bytes() const;
  /// Tells without a fault, which a handler that the process has installed since would take for a crash.
  bool is_cut_short() const;

  /// Changes when the file is written to, and on other occasions.
  std::uint64_t stamp() const;
  /// The same, once any further write is sure to change it.
  std::uint64_t settled_stamp() const;

  /// Says that the first `size` bytes will be read whole, and the others here and there.
  void expect_reads(std::size_t size) const;

  /// Of at least `size` bytes. Null if there can be none.
  std::unique_ptr<Tripwire> tripwire(std::size_t size) const;

 private:
  PrivateFile();
  /// Closed unless only this user can have written it.
  static Descriptor open_if_private(const std::filesystem::path& path);

  std::unique_ptr<Descriptor> file_;
  std::unique_ptr<FileMapping> mapping_;
};

}  // namespace os
}  // namespace sardonyx
