#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "cache/entry.h"
#include "sardonyx/options.h"

namespace sardonyx::cache {

/// One user's entries. Each is named `DIGEST.KIND`, appears whole or not at all, and is never written to
/// again, so processes need no lock. A file `DIGEST.label` beside it may say what it is for.
class Folder {
 public:
  struct Item {
    std::filesystem::path path;
    /// On the disk, with its label.
    uint64_t bytes;
    std::filesystem::file_time_type last_use;
  };

  /// The one that the options or the environment name, if any. It may not exist.
  static std::optional<Folder> named_by(const Options& options);
  /// The same, made if need be; or none, with a warning, if it cannot be used.
  static std::optional<Folder> open(const Options& options, const Log& log);

  const std::filesystem::path& path() const { return path_; }
  uint64_t limit() const { return limit_; }

  /// Where this build keeps that entry.
  std::filesystem::path path_of(std::string_view kind, std::string_view key) const;

  /// Removes those that were used longest ago to make room. Throws, and leaves nothing behind, if it fails.
  /// An entry with a label is one that processes map: the first to be written stays, so that they all share
  /// it.
  void write(const std::filesystem::path& entry, const Content& content, std::string_view label = {}) const;
  static void note_use(const std::filesystem::path& entry, bool has_label);
  /// Empty if it has none.
  static std::string label_of(const std::filesystem::path& entry);
  /// Whoever has it open keeps it. False if it is still there.
  static bool remove(const std::filesystem::path& entry);

  /// Entries that are a description alone. These two never throw an `Error`.
  std::optional<std::string> read_blob(std::string_view kind, std::string_view key) const;
  bool write_blob(std::string_view kind, std::string_view key, std::string_view bytes) const;

  /// The most recently used first.
  std::vector<Item> items() const;
  /// Removes entries until they take at most `bytes`, and what killed processes have left. False if it
  /// cannot.
  bool shrink_to(uint64_t bytes) const;

 private:
  Folder(std::filesystem::path path, uint64_t limit) : path_(std::move(path)), limit_(limit) {}
  std::vector<std::filesystem::path> files() const;

  std::filesystem::path path_;
  uint64_t limit_;
};

}  // namespace sardonyx::cache
