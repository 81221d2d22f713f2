// What a build with -DSARDONYX_MODEL_CACHE=OFF has in place of this folder.

#include "session/cache/model_cache.h"

namespace sardonyx {

std::string cache_folder(const Options& /*options*/) { return {}; }

std::unique_ptr<CompiledModel> compile_through_cache(const ModelFile& /*source*/, const Options& /*options*/,
                                                     const ProviderChain& /*providers*/,
                                                     ThreadPool& /*pool*/) {
  return nullptr;
}

CacheListing list_cache(const Options& /*options*/) { return {}; }

void clear_cache(const Options& /*options*/) {}

}  // namespace sardonyx
