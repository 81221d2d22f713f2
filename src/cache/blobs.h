#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.h"
#include "sardonyx/options.h"

namespace sardonyx::cache {

class Folder;

/// Bytes that a provider keeps for later processes, in the cache of compiled models and under its rules: they
/// are private to the user and to this build, are read back whole and unchanged or not at all, and go when
/// the cache needs their room. Any thread may use this, and it may outlive the session.
class Blobs {
 public:
  /// Keeps nothing.
  Blobs() = default;
  /// Keeps nothing either unless the options or the environment name a folder that can be used.
  Blobs(const Options& options, const Log& log);

  bool is_enabled() const { return folder_ != nullptr; }

  /// `kind` is a word in lower case, which `sardonyx cache` shows. `key` holds all that the bytes depend on.
  std::optional<std::string> read(std::string_view kind, std::string_view key) const;
  /// Replaces any earlier one. False if it could not, which is no error.
  bool write(std::string_view kind, std::string_view key, std::string_view bytes) const;

 private:
  std::shared_ptr<const Folder> folder_;
};

}  // namespace sardonyx::cache
