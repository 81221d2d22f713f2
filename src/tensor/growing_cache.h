#pragma once

// A growing cache is a tensor with gaps: each matrix of its last two axes, positions by
// features, is followed by room for more positions. Its owner says how much. Successive states of a cache
// share their memory, so none may be written to.

#include <string_view>

#include "base/buffer_pool.h"
#include "base/export.h"
#include "base/integers.h"
#include "sardonyx/value.h"

namespace sardonyx {

SARDONYX_INTERNAL_API bool is_growing_cache(const Tensor& tensor);

/// `past`, of rank 2 or more, with `count` more positions. If it is the newest state of a cache that has the
/// room, the result starts with its memory; of several callers, only one gets that. Any other memory is
/// uninitialised.
Tensor extended_cache(const Tensor& past, int64_t count, BufferPool& pool);

/// Marks a node whose presents are growing caches. No file can, since such names are dropped as it is read.
inline constexpr std::string_view kGrowsCachesAttribute = "__grows_caches";

}  // namespace sardonyx
