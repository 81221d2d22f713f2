#pragma once

#include <filesystem>
#include <string_view>

namespace sardonyx::onnx {

/// The real path of a file that a model names, or an empty one if there is no such file. Throws if the name
/// or a link leads out of `folder`. `what` is for that message, and `model_path` may be empty.
std::filesystem::path file_in_folder(std::string_view what, std::string_view location,
                                     const std::filesystem::path& folder,
                                     const std::filesystem::path& model_path);

}  // namespace sardonyx::onnx
