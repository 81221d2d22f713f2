#pragma once

// One file of the cache:
//
//   weights       checked when the file is opened
//   tables        checked page by page, as they are read
//   description   checked and copied when the file is opened
//   checksums     one for each page of the weights and tables
//   footer        the sizes, and a checksum of those and the description
//
// Every checksum covers the entry's name too, and a page's its position, so nothing passes in another place.

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/private_files.h"
#include "base/workspace.h"

namespace sardonyx {

class Draft;

namespace cache {

/// Bytes that are to be written one after another, each at a cache line. It only points at them.
struct Section {
  /// Returns their offset.
  size_t add(std::string_view bytes);

  std::vector<std::string_view> parts;
  size_t size = 0;
};

struct Content {
  Section weights;
  Section tables;
  std::string_view description;

  size_t file_size() const;
  void write(Draft& file, std::string_view name) const;
};

/// An entry that is being read. Any thread may call its const methods.
class Entry {
 public:
  /// Null if it is missing or damaged, or if another user could have written it.
  static std::unique_ptr<Entry> open(const std::filesystem::path& path, Workspace& workspace);

  std::string take_description() { return std::move(description_); }
  std::string_view weights() const { return body_.substr(0, weights_size_); }
  /// No part of these may be used before `is_sound` has passed it.
  std::string_view tables() const { return body_.substr(tables_start_); }
  bool is_sound(std::string_view part) const;

  /// Until `close_if_copied`.
  const os::PrivateFile& file() const { return *file_; }
  /// A small entry is copied to memory, so that a process with many holds no descriptor for each.
  void close_if_copied();
  bool is_copied() const { return copy_.data() != nullptr; }

  /// Stands for the state of the file, in which the weights are sound; none if they are not. If the file has
  /// been touched, it checks them again. What is read counts if the file `is_still` in that state afterwards.
  std::optional<uint64_t> sound_state() const;
  bool is_still(uint64_t state) const;

 private:
  Entry() = default;
  bool read_layout();
  bool has_sound_weights(Workspace& workspace) const;
  bool matches_checksum(size_t page) const;

  std::unique_ptr<os::PrivateFile> file_;
  Block copy_;
  uint64_t salt_ = 0;
  std::string_view body_;
  std::string_view checksums_;
  size_t weights_size_ = 0;
  size_t tables_start_ = 0;
  std::string description_;
  mutable std::atomic<uint64_t> state_ = 0;
  mutable std::atomic<bool> is_damaged_ = false;
  /// For each page of the tables, the state in which it was last found sound.
  mutable std::vector<std::atomic<uint32_t>> marks_;
};

}  // namespace cache
}  // namespace sardonyx
