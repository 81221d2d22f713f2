#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/os/files.h"
#include "sardonyx/session.h"

namespace sardonyx {

/// Bytes that outlive the session, so that it need keep no copy of them.
struct LastingBytes : std::span<const std::byte> {};

/// A model's file, or its bytes.
using ModelSource = std::variant<std::filesystem::path, std::span<const std::byte>, LastingBytes>;

/// A source that can be read any number of times, even if it is a pipe, and opened again later.
class ModelFile {
 public:
  explicit ModelFile(const ModelSource& source);

  /// Empty for a model given as bytes.
  const std::filesystem::path& path() const { return path_; }
  /// Null likewise.
  const std::shared_ptr<const MappedFile>& file() const { return file_; }
  std::string_view bytes() const { return bytes_; }

  /// Keeps only what it takes to open it again: the identities of its `files`, and a copy of what no file
  /// holds. Points whatever `options` borrow at copies too. With `holds_open`, a model in one file outlasts
  /// that file's name.
  ModelFile closed(FileIdentities files, Options& options, bool holds_open) const;
  /// The memory that those copies would take.
  size_t bytes_to_copy(const Options& options) const;
  /// Throws unless the files of a closed one are still those that were loaded.
  void require_unchanged() const;
  /// Checks that first. Data files are opened later, so a load must check again when it is done.
  ModelFile reopened() const;

  // Each of these parses the model.
  Metadata metadata() const;
  /// The dimensions of inputs that the options leave open, as messages name them.
  std::vector<std::string> free_dimensions(const Options& options) const;

 private:
  ModelFile() = default;
  bool is_on_disk() const { return file_ && file_->identity(); }

  std::filesystem::path path_;
  std::shared_ptr<const MappedFile> file_;
  std::string_view bytes_;
  bool is_lasting_ = false;
  FileIdentities closed_files_;
  std::shared_ptr<const MappedFile::Opened> held_;
  std::vector<std::shared_ptr<const std::string>> copies_;
};

}  // namespace sardonyx
