#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.h"
#include "onnx/writer.h"
#include "session/interface.h"
#include "session/opened_source.h"

namespace sardonyx {

namespace keys {
inline constexpr std::string_view kSavedFormat = "session.save_model_format";
inline constexpr std::string_view kSavedDataFile = "session.optimized_model_external_initializers_file_name";
inline constexpr std::string_view kSavedDataLeastBytes =
    "session.optimized_model_external_initializers_min_size_in_bytes";
}  // namespace keys

/// How the options ask for the model to be saved, if they do. Throws if it cannot be done that way.
std::optional<onnx::SaveSettings> save_settings(const Options& options);

/// Saves a model that has loaded, with this `interface` and from these `files`, as portable ONNX. Returns the
/// files that hold it from now on, which are the new ones if it was saved over itself.
FileIdentities save_model(const OpenedSource& source, const Options& options, onnx::SaveSettings settings,
                          const Interface& interface, const FileIdentities& files);

}  // namespace sardonyx
