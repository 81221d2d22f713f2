#include "cache/blobs.h"

#include "cache/folder.h"

namespace sardonyx::cache {

Blobs::Blobs(const Options& options, const Log& log) {
  if (std::optional<Folder> folder = Folder::open(options, log))
    folder_ = std::make_shared<const Folder>(std::move(*folder));
}

std::optional<std::string> Blobs::read(std::string_view kind, std::string_view key) const {
  return folder_ ? folder_->read_blob(kind, key) : std::nullopt;
}

bool Blobs::write(std::string_view kind, std::string_view key, std::string_view bytes) const {
  return folder_ && folder_->write_blob(kind, key, bytes);
}

}  // namespace sardonyx::cache
