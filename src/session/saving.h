#pragma once

#include <optional>
#include <string_view>

#include "onnx/writer.h"
#include "session/pipeline.h"

namespace sardonyx {

namespace keys {
inline constexpr std::string_view kSavedDataFile = "session.optimized_model_external_initializers_file_name";
inline constexpr std::string_view kSavedDataLeastBytes =
    "session.optimized_model_external_initializers_min_size_in_bytes";
}  // namespace keys

/// How the options ask for the optimised model to be saved, if they do.
std::optional<onnx::SaveSettings> save_settings(const Options& options, const ParsedModel& source,
                                                const onnx::ImportSettings& import);

}  // namespace sardonyx
