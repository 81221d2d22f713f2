#pragma once

// The cache of compiled models: docs/users/cache.md.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "session/load/compiled_model.h"

namespace sardonyx {

/// The user's own folder inside the one that the options or the environment name. Empty if they name none.
SARDONYX_INTERNAL_API std::string cache_folder(const Options& options);

/// Maps the model from the cache, into which it is compiled first if need be. Null if the cache cannot serve:
/// no trouble of the cache's is an error.
std::unique_ptr<CompiledModel> compile_through_cache(const ModelFile& source, const Options& options,
                                                     const ProviderChain& providers, ThreadPool& pool);

struct CacheListing {
  struct Item {
    std::string name;
    /// The model's path, for a model.
    std::string label;
    std::uint64_t bytes;
    double seconds_unused;
  };

  std::uint64_t limit = 0;
  /// The most recently used first.
  std::vector<Item> items;
};

SARDONYX_INTERNAL_API CacheListing list_cache(const Options& options);
/// Sessions that use its entries go on.
SARDONYX_INTERNAL_API void clear_cache(const Options& options);

}  // namespace sardonyx
