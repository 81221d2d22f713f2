#pragma once

#include <string_view>

namespace sardonyx::cache {

// Each config entry goes before its environment variable. An empty folder means no cache.
inline constexpr std::string_view kFolderEntry = "session.cache_dir";
inline constexpr const char* kFolderVariable = "SARDONYX_CACHE_DIR";
inline constexpr std::string_view kLimitEntry = "session.cache_limit_bytes";
inline constexpr const char* kLimitVariable = "SARDONYX_CACHE_LIMIT_BYTES";

}  // namespace sardonyx::cache
