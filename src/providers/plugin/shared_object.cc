#include "providers/plugin/shared_object.h"

#include "base/error.h"
#include "base/os/library.h"

namespace sardonyx::plugin {

EntryPoints load_plugin(const std::filesystem::path& path) {
  std::error_code ignored;
  const bool exists = std::filesystem::exists(path, ignored);
  if (!exists && (path.empty() || path.has_parent_path()))
    fail(ErrorCode::kNoSuchFile, "there is no such file");
  const os::Library library = exists ? os::Library::open(path) : os::Library::find(path);
  const EntryPoints entries{library.function<CreateFactories>("CreateEpFactories"),
                            library.function<ReleaseFactory>("ReleaseEpFactory")};
  require(entries.create != nullptr && entries.release != nullptr,
          "it is no execution provider plugin, since it does not export {}",
          entries.create == nullptr ? "CreateEpFactories" : "ReleaseEpFactory");
  return entries;
}

}  // namespace sardonyx::plugin
