#include "session/retained_source.h"

#include "base/error.h"

namespace sardonyx {
namespace {

size_t hash_of(const OpenedSource& source) {
  const size_t hash = std::hash<std::string_view>{}(source.bytes());
  source.file()->evict(source.bytes());
  return hash;
}

}  // namespace

RetainedSource::RetainedSource(const OpenedSource& source, Options& options) {
  std::error_code error;
  if (source.file() && std::filesystem::is_regular_file(source.path(), error)) {
    path_ = std::filesystem::absolute(source.path(), error);
    identity_ = source.file()->identity();
    if (!identity_) hash_ = hash_of(source);
  } else {
    bytes_ = source.bytes();
  }
  for (auto& [name, tensor] : options.initializers) tensor = tensor.clone();
  for (auto& [name, content] : options.data_files)
    content = data_files_[name] = {content.begin(), content.end()};
  options.optimized_model_path.clear();
}

OpenedSource RetainedSource::reopen() const {
  if (path_.empty()) return OpenedSource(std::as_bytes(std::span(bytes_)));
  OpenedSource source(path_);
  if (identity_ ? source.file()->identity() != identity_ : hash_of(source) != hash_)
    fail(ErrorCode::kFail, "'{}' has changed since it was loaded. Create a new session.", path_.string());
  return source;
}

}  // namespace sardonyx
