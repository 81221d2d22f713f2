#pragma once

#include <filesystem>
#include <string>

#include "sardonyx/export.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// Loads an execution provider plugin that was built for ONNX Runtime. Its devices then join
/// `provider_devices()`. `name` identifies the library; its providers choose their own names.
SARDONYX_API void register_execution_provider_library(const std::string& name,
                                                      const std::filesystem::path& path);

/// Takes the library's devices off the list. Sessions that use them go on working.
SARDONYX_API void unregister_execution_provider_library(const std::string& name);

/// Loads a library of custom operators that was built for ONNX Runtime, for the sessions that are created
/// with `options` or a later copy. The library may read and change the options, and is never unloaded.
SARDONYX_API void register_custom_ops_library(Options& options, const std::filesystem::path& path);

}  // namespace sardonyx
