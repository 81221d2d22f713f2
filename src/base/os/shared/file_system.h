#pragma once

// The system's calls on files, as thin as they can be. The other files of this folder build the interface of
// base/os on them. A call that fails leaves its reason for `last_error`.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os/descriptor.h"

namespace sardonyx::os {

/// Since the Unix epoch.
using Stamp = std::chrono::nanoseconds;

struct FileStatus {
  enum class Kind { kRegular, kFolder, kStream };

  Kind kind = Kind::kStream;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::uint64_t links = 0;
  /// Any program may set this time.
  Stamp modified = {};
  /// The system sets this one, also when the file is moved.
  Stamp changed = {};

  bool is_regular() const { return kind == Kind::kRegular; }
};

/// In words, without a final stop.
std::string last_error();
/// Whether it says that a path leads nowhere, or that a name is taken.
bool last_error_is_absence();
bool last_error_is_presence();

std::optional<FileStatus> status_of(const Descriptor& file);
std::optional<FileStatus> status_of(const std::filesystem::path& path);
/// The earliest stamp that a write could get now.
Stamp next_stamp();
/// Waits for a write that has stamped the file, but has not ended.
void await_write(const Descriptor& file);

/// It opens a folder too.
Descriptor open_to_read(const std::filesystem::path& path);
Descriptor open_stream_to_write(const std::filesystem::path& path);
/// Whether other programs can still replace a file, and remove its folder, while it is open here.
bool open_files_hinder_nobody();

/// These give a count of bytes, which is 0 at the end of a file. Without an offset, a stream is read.
std::optional<std::size_t> read_some(const Descriptor& file, std::span<char> room,
                                     std::optional<std::uint64_t> offset);
std::optional<std::size_t> write_some(const Descriptor& file, std::string_view bytes);
/// Returns once the file's bytes would survive a loss of power.
bool flush_to_disk(const Descriptor& file);

/// A new file, with the permissions of `like` if that exists, which is locked while it is open. None if the
/// name is taken.
std::optional<Descriptor> create_locked(const std::filesystem::path& path, const std::filesystem::path& like);
/// Keeps the lock. Readers may then count on the file's bytes.
void stop_writing(Descriptor& file);
/// Removes a regular file that nobody has locked, unless process `maker` may be about to lock it.
void remove_if_abandoned(const std::filesystem::path& path, std::int64_t maker);

/// Whoever has the replaced file open or mapped goes on reading it.
bool rename_over(const std::filesystem::path& from, const std::filesystem::path& to);
bool add_hard_link(const std::filesystem::path& file, const std::filesystem::path& name);

}  // namespace sardonyx::os
