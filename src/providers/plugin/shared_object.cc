#include "providers/plugin/shared_object.h"

#include "base/error.h"

namespace sardonyx::plugin {

EntryPoints load_plugin(const std::filesystem::path& path) {
  const os::Library library = c_api::load_library(path);
  const EntryPoints entries{library.function<CreateFactories>("CreateEpFactories"),
                            library.function<ReleaseFactory>("ReleaseEpFactory")};
  require(entries.create != nullptr && entries.release != nullptr,
          "it is no execution provider plugin, since it does not export {}",
          entries.create == nullptr ? "CreateEpFactories" : "ReleaseEpFactory");
  return entries;
}

}  // namespace sardonyx::plugin
