#pragma once

#include <map>
#include <optional>
#include <string>

#include "session/opened_source.h"

namespace sardonyx {

/// What it takes to load a model again later, for another provider: its path, or a copy of what no file
/// holds.
class RetainedSource {
 public:
  /// Points whatever `options` borrow at copies.
  RetainedSource(const OpenedSource& source, Options& options);
  RetainedSource(const RetainedSource&) = delete;
  RetainedSource& operator=(const RetainedSource&) = delete;

  /// Throws if the file is no longer the one that was loaded.
  OpenedSource reopen() const;

 private:
  std::filesystem::path path_;
  /// A file that was written just before has no identity yet, and is known by its hash.
  std::optional<FileIdentity> identity_;
  size_t hash_ = 0;
  std::string bytes_;
  std::map<std::string, std::vector<std::byte>> data_files_;
};

}  // namespace sardonyx
