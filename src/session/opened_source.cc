#include "session/opened_source.h"

#include <algorithm>

#include "session/pipeline.h"

namespace sardonyx {

OpenedSource::OpenedSource(const ModelSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) {
    path_ = *path;
    file_ = std::make_shared<const MappedFile>(path_);
    bytes_ = file_->bytes();
  } else {
    is_lasting_ = std::holds_alternative<LastingBytes>(source);
    const std::span<const std::byte> span =
        is_lasting_ ? std::get<LastingBytes>(source) : std::get<std::span<const std::byte>>(source);
    bytes_ = {reinterpret_cast<const char*>(span.data()), span.size()};
  }
}

Metadata OpenedSource::metadata() const { return ParsedModel(*this).proto.metadata; }

std::vector<std::string> OpenedSource::free_dimensions(const Options& options) const {
  ParsedModel parsed(*this);
  std::vector<std::string> free;
  const auto add = [&](std::string name) {
    if (std::ranges::find(free, name) == free.end()) free.push_back(std::move(name));
  };
  const auto model = onnx::import_model(parsed.proto, parsed.bytes, import_settings(parsed, options));
  for (const ValueInfo& input : model->inputs) {
    if (!input.shape) add(format("the shape of '{}'", input.name));
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const Dimension& size = (*input.shape)[axis];
      if (!size.size)
        add(size.name.empty() ? format("axis {} of '{}'", axis, input.name) : format("'{}'", size.name));
    }
  }
  return free;
}

}  // namespace sardonyx
