#pragma once

#include <optional>
#include <string>

#include "onnx/message.h"
#include "onnx/model.h"

namespace sardonyx::onnx {

/// The version of the `ai.sardonyx` domain. Raise it when one of those operators changes its meaning.
inline constexpr int64_t kSardonyxOpset = 1;

/// Which initializers go into a file of their own.
struct ExternalData {
  /// Relative to the model's folder.
  std::string location;
  int64_t least_bytes;
};

struct EncodedModel {
  Message model;
  /// Empty unless some initializer is external.
  Message data;
};

/// The model at the newest opsets. It must not have been placed or lowered.
EncodedModel encode(const Model& model, const std::optional<ExternalData>& external);

}  // namespace sardonyx::onnx
