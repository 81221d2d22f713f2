#pragma once

#include <filesystem>

#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

struct EntryPoints {
  CreateFactories create;
  ReleaseFactory release;
};

/// Loads a plugin library for the rest of the process. A path without a folder is also looked for where the
/// system's loader looks. An error says what is wrong with "it".
EntryPoints load_plugin(const std::filesystem::path& path);

}  // namespace sardonyx::plugin
