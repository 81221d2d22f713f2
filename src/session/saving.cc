#include "session/saving.h"

#include <charconv>
#include <set>

#include "session/config.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

void add_data_locations(const onnx::GraphProto& graph, std::set<std::string_view>& locations) {
  for (const onnx::TensorProto& tensor : graph.initializers) {
    const auto location = tensor.external_data.find("location");
    if (location != tensor.external_data.end()) locations.insert(location->second);
  }
  for (const onnx::NodeProto& node : graph.nodes) {
    for (const onnx::AttributeProto& attribute : node.attributes) {
      if (attribute.graph) add_data_locations(*attribute.graph, locations);
    }
  }
}

std::vector<fs::path> files_of(const ParsedModel& source, const onnx::ImportSettings& import) {
  std::set<std::string_view> locations;
  add_data_locations(source.proto.graph, locations);
  const fs::path folder = source.path.empty() ? import.data_folder : source.path.parent_path();
  std::vector<fs::path> files{source.path};
  for (const std::string_view location : locations) files.push_back(folder / location);
  return files;
}

}  // namespace

std::optional<onnx::SaveSettings> save_settings(const Options& options, const ParsedModel& source,
                                                const onnx::ImportSettings& import) {
  if (options.optimized_model_path.empty()) return {};
  onnx::SaveSettings settings{options.optimized_model_path};
  if (const std::string* name = config_entry(options, keys::kSavedDataFile);
      name != nullptr && !name->empty()) {
    const fs::path file = fs::path(*name).lexically_normal();
    require(file.is_relative() && *file.begin() != ".." && file != settings.path.filename(),
            "The config entry {} is '{}', but must name another file in the saved model's folder.",
            keys::kSavedDataFile, *name);
    settings.data_file = file.string();
  }
  if (const std::string* size = config_entry(options, keys::kSavedDataLeastBytes)) {
    const char* end = size->data() + size->size();
    const auto result = std::from_chars(size->data(), end, settings.least_external_bytes);
    require(result.ec == std::errc() && result.ptr == end && settings.least_external_bytes >= 0,
            "The config entry {} is '{}', but must be a number of bytes.", keys::kSavedDataLeastBytes, *size);
  }
  if (std::error_code ignored; !fs::equivalent(source.path, settings.path, ignored)) {
    settings.files_in_use = files_of(source, import);
  }
  return settings;
}

}  // namespace sardonyx
