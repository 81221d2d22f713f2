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

/// A source that can be read any number of times, even if it is a pipe.
class OpenedSource {
 public:
  explicit OpenedSource(const ModelSource& source);

  /// Empty for a model given as bytes.
  const std::filesystem::path& path() const { return path_; }
  /// Null likewise.
  const std::shared_ptr<const MappedFile>& file() const { return file_; }
  std::string_view bytes() const { return bytes_; }
  bool is_lasting() const { return is_lasting_; }

  // Each of these parses the model.
  Metadata metadata() const;
  /// The dimensions of inputs that the options leave open, as messages name them.
  std::vector<std::string> free_dimensions(const Options& options) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const MappedFile> file_;
  std::string_view bytes_;
  bool is_lasting_ = false;
};

}  // namespace sardonyx
