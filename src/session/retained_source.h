#pragma once

#include <map>
#include <string>

#include "session/opened_source.h"

namespace sardonyx {

/// What it takes to load a model again later: its path, or a copy of what no file
/// holds.
class RetainedSource {
 public:
  /// Points whatever `options` borrow at copies.
  RetainedSource(const OpenedSource& source, FileIdentities files, Options& options);
  RetainedSource(const RetainedSource&) = delete;
  RetainedSource& operator=(const RetainedSource&) = delete;

  /// The memory that retaining would take.
  static size_t bytes_to_copy(const OpenedSource& source, const Options& options);

  /// Throws unless its files are still those that were loaded.
  void require_unchanged() const;
  /// Checks that first. Data files are opened later, so a load must check again when it is done.
  OpenedSource reopen() const;

 private:
  std::filesystem::path path_;
  FileIdentities files_;
  std::string copy_;
  std::string_view bytes_;
  std::map<std::string, std::vector<std::byte>> data_files_;
};

}  // namespace sardonyx
