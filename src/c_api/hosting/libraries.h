#pragma once

// What the hosts of provider plugins and of custom operators share.

#include <cstdint>
#include <filesystem>

#include "base/os/library.h"

namespace sardonyx::c_api {

/// Loads a library for the rest of the process. A path without a folder is also looked for where the system's
/// loader looks. An error says what is wrong with "it".
os::Library load_library(const std::filesystem::path& path);

/// A member of a structure that a library has filled in, or null if the structure is older than `version`.
template <class Structure, class Function>
Function since(std::uint32_t version, const Structure& structure, Function Structure::* member) {
  return structure.version >= version ? structure.*member : nullptr;
}

}  // namespace sardonyx::c_api
