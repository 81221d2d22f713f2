#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace sardonyx::onnx {

struct SaveSettings {
  std::filesystem::path path;
  /// The file for initializers, relative to the model's folder. If empty, there is one only where the model
  /// would pass protobuf's limit of 2 GB.
  std::string data_file = {};
  /// Smaller initializers stay in the model.
  int64_t least_external_bytes = 1024;
  /// Files of another model, which must not be replaced.
  std::vector<std::filesystem::path> files_in_use = {};
};

/// Writes a model that has not been placed or lowered. Whenever this fails or is interrupted, the path holds
/// a whole model with its data: the earlier one or the new one.
void save_model(const Model& model, const SourceBytes& source, const SaveSettings& settings);

/// Refuses a model that a newer Sardonyx has saved.
void require_known_sardonyx_opset(const ModelProto& proto);

}  // namespace sardonyx::onnx
