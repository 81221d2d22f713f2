#include "session/load/model_file.h"

#include <algorithm>

#include "base/os/text.h"
#include "session/load/pipeline.h"

namespace sardonyx {

ModelFile::ModelFile(const ModelSource& source) {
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

ModelFile ModelFile::closed(FileIdentities files, Options& options, bool holds_open) const {
  ModelFile kept;
  const auto copy = [&](const void* data, size_t size) -> const std::string& {
    return *kept.copies_.emplace_back(std::make_shared<std::string>(static_cast<const char*>(data), size));
  };
  if (holds_open && is_on_disk() && files.size() == 1) kept.held_ = file_->opened();
  if (!kept.held_) kept.closed_files_ = std::move(files);
  if (is_on_disk()) {
    kept.path_ = std::filesystem::absolute(path_);
  } else {
    kept.bytes_ = is_lasting_ ? bytes_ : copy(bytes_.data(), bytes_.size());
  }
  for (auto& [name, tensor] : options.initializers) tensor = tensor.clone();
  for (auto& [name, content] : options.data_files)
    content = std::as_bytes(std::span(copy(content.data(), content.size())));
  return kept;
}

size_t ModelFile::bytes_to_copy(const Options& options) const {
  size_t bytes = is_on_disk() || is_lasting_ ? 0 : bytes_.size();
  for (const auto& [name, tensor] : options.initializers) bytes += tensor.byte_size();
  for (const auto& [name, content] : options.data_files) bytes += content.size();
  return bytes;
}

void ModelFile::require_unchanged() const {
  for (const auto& [path, identity] : closed_files_) {
    if (identity_of(path) != identity)
      fail(ErrorCode::kFail, "'{}' has changed since it was loaded. Create a new session.", to_utf8(path));
  }
}

ModelFile ModelFile::reopened() const {
  require_unchanged();
  if (!held_) return path_.empty() ? ModelFile(std::as_bytes(std::span(bytes_))) : ModelFile(path_);
  ModelFile again;
  again.path_ = path_;
  again.file_ = std::make_shared<const MappedFile>(path_, held_);
  again.bytes_ = again.file_->bytes();
  return again;
}

Metadata ModelFile::metadata() const { return ParsedModel(*this).proto.metadata; }

std::vector<std::string> ModelFile::free_dimensions(const Options& options) const {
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
