#pragma once

// The pitfalls of Windows' paths. The overloads for UTF-16 exist only there.

#include <algorithm>
#include <filesystem>
#include <string_view>

namespace sardonyx::os {
namespace detail {

inline bool is_plain_name(const std::string& name) { return name != ".." && name.find('\0') == name.npos; }
bool is_plain_name(const std::wstring& name);

inline std::filesystem::path of_any_length(const std::string& path) { return path; }
std::filesystem::path of_any_length(const std::wstring& path);

}  // namespace detail

/// Whether it leads down from a folder by names alone: it has no root, drive or "..", and no name that the
/// system takes for a device, a stream or another name.
inline bool leads_down(const std::filesystem::path& path) {
  const auto is_plain = [](const std::filesystem::path& name) {
    return detail::is_plain_name(name.native());
  };
  return !path.empty() && !path.has_root_path() && std::all_of(path.begin(), path.end(), is_plain);
}

/// The same place, spelled so that `std::filesystem` reaches it and the files in it, however long that is.
inline std::filesystem::path of_any_length(const std::filesystem::path& path) {
  return detail::of_any_length(path.native());
}

}  // namespace sardonyx::os
