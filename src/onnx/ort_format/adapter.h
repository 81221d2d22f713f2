#pragma once

// ONNX Runtime's .onnx_adapter files, which hold the low-rank weights that a model takes as inputs.

#include <string_view>
#include <vector>

#include "sardonyx/session.h"

namespace sardonyx::onnx {

/// The tensors own their memory. `origin` names the bytes in errors.
std::vector<NamedValue> read_adapter(std::string_view bytes, std::string_view origin);

}  // namespace sardonyx::onnx
