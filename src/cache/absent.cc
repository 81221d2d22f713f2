// What a build with -DSARDONYX_MODEL_CACHE=OFF has in place of this folder.

#include "cache/blobs.h"

namespace sardonyx::cache {

Blobs::Blobs(const Options& /*options*/, const Log& /*log*/) {}

std::optional<std::string> Blobs::read(std::string_view /*kind*/, std::string_view /*key*/) const {
  return {};
}

bool Blobs::write(std::string_view /*kind*/, std::string_view /*key*/, std::string_view /*bytes*/) const {
  return false;
}

}  // namespace sardonyx::cache
