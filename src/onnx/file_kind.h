#pragma once

#include <optional>
#include <string_view>

namespace sardonyx::onnx {

/// If the bytes are of a kind that people mistake for a model: what they are, and what to do about it.
std::optional<std::string_view> foreign_file_kind(std::string_view bytes);

}  // namespace sardonyx::onnx
