#include "c_api/hosting/libraries.h"

#include "base/error.h"
#include "base/os/paths.h"

namespace sardonyx::c_api {

os::Library load_library(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(os::of_any_length(path), ignored)) return os::Library::open(path);
  if (path.empty() || path.has_parent_path()) fail(ErrorCode::kNoSuchFile, "there is no such file");
  return os::Library::find(path);
}

}  // namespace sardonyx::c_api
