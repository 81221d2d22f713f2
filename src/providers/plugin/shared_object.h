#pragma once

#include <filesystem>

#include "providers/plugin/abi.h"

namespace sardonyx::plugin {

struct EntryPoints {
  CreateFactories create;
  ReleaseFactory release;
};

/// As `c_api::load_library`.
EntryPoints load_plugin(const std::filesystem::path& path);

}  // namespace sardonyx::plugin
