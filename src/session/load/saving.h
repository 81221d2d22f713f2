#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.h"
#include "onnx/writer.h"
#include "session/load/interface.h"
#include "session/load/model_file.h"

namespace sardonyx {

/// How the options ask for the model to be saved, if they do. Throws if it cannot be done that way.
std::optional<onnx::SaveSettings> save_settings(const Options& options);

/// Saves a model that has loaded, with this `interface` and from these `files`, as portable ONNX. Returns the
/// files that hold it from now on, which are the new ones if it was saved over itself.
FileIdentities save_model(const ModelFile& source, const Options& options, onnx::SaveSettings settings,
                          const Interface& interface, const FileIdentities& files);

}  // namespace sardonyx
