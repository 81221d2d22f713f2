#pragma once

// A growing cache is a tensor with gaps: each matrix of its last two axes, positions by
// features, is followed by room for more positions. Its owner says how much. Successive states of a cache
// share their memory, so none may be written to.

#include <optional>

#include "base/buffer_pool.h"
#include "base/export.h"
#include "base/integers.h"
#include "sardonyx/value.h"

namespace sardonyx {

SARDONYX_INTERNAL_API bool is_growing_cache(const Tensor& tensor);

/// An uninitialised cache, of rank 2 or more and not empty.
Tensor new_growing_cache(ElementType type, const Shape& shape, BufferPool& pool);

/// `past` with `count` more positions, which are the caller's to fill. Gives nothing unless `past` is the
/// newest state of a cache that has the room; of several callers, only one succeeds.
std::optional<Tensor> extend_in_place(const Tensor& past, int64_t count);

}  // namespace sardonyx
