#pragma once

// Our text is UTF-8. Where the system's paths are UTF-16, the standard library converts them through a legacy
// code page instead, so text becomes a path, and a path text, only here.

#include <algorithm>
#include <concepts>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/export.h"

namespace sardonyx {

/// ONNX Runtime's ORTCHAR_T.
using PathCharacter = std::filesystem::path::value_type;

/// These two exist only where paths are UTF-16. What is malformed becomes U+FFFD.
SARDONYX_INTERNAL_API std::string to_utf8(std::wstring_view text);
SARDONYX_INTERNAL_API std::wstring to_utf16(std::string_view text);

/// A template, so that no text is taken for a path on the way in.
template <std::same_as<std::filesystem::path> Path>
std::string to_utf8(const Path& path) {
  if constexpr (std::same_as<typename Path::value_type, char>) {
    return path.native();
  } else {
    return to_utf8(path.native());
  }
}

inline std::filesystem::path to_path(std::string_view text) {
  if constexpr (std::same_as<PathCharacter, char>) {
    return text;
  } else {
    return to_utf16(text);
  }
}

/// As a model names a file: with the separator that every system reads.
inline std::string to_location(const std::filesystem::path& relative) {
  std::string text = to_utf8(relative);
  std::ranges::replace(text, static_cast<char>(std::filesystem::path::preferred_separator), '/');
  return text;
}

}  // namespace sardonyx
