#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx/encoder.h"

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

/// Whenever this fails or is interrupted, the path holds a whole model with its data: the earlier one or the
/// new one. Returns the files written.
std::vector<std::filesystem::path> write_model(const RevisedModel& model, const SourceBytes& source,
                                               const SaveSettings& settings);

}  // namespace sardonyx::onnx
