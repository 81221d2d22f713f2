#include "session/retained_source.h"

#include "base/error.h"

namespace sardonyx {

namespace {

bool can_be_reopened(const OpenedSource& source) { return source.file() && source.file()->identity(); }

}  // namespace

size_t RetainedSource::bytes_to_copy(const OpenedSource& source, const Options& options) {
  size_t bytes = can_be_reopened(source) || source.is_lasting() ? 0 : source.bytes().size();
  for (const auto& [name, tensor] : options.initializers) bytes += tensor.byte_size();
  for (const auto& [name, content] : options.data_files) bytes += content.size();
  return bytes;
}

RetainedSource::RetainedSource(const OpenedSource& source, FileIdentities files, Options& options)
    : files_(std::move(files)) {
  if (can_be_reopened(source)) {
    path_ = std::filesystem::absolute(source.path());
  } else {
    bytes_ = source.is_lasting() ? source.bytes() : std::string_view(copy_ = source.bytes());
  }
  for (auto& [name, tensor] : options.initializers) tensor = tensor.clone();
  for (auto& [name, content] : options.data_files)
    content = data_files_[name] = {content.begin(), content.end()};
}

void RetainedSource::require_unchanged() const {
  for (const auto& [path, identity] : files_) {
    if (identity_of(path) != identity)
      fail(ErrorCode::kFail, "'{}' has changed since it was loaded. Create a new session.", path.string());
  }
}

OpenedSource RetainedSource::reopen() const {
  require_unchanged();
  return path_.empty() ? OpenedSource(std::as_bytes(std::span(bytes_))) : OpenedSource(path_);
}

}  // namespace sardonyx
