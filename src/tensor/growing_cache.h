#pragma once

// A growing cache is the one kind of tensor that is not dense: each matrix of its last two axes, positions by
// features, is followed by room for more positions. Its owner says how much. Successive states of a cache
// share their memory, so none may be written to.

#include <optional>

#include "base/buffer_pool.h"
#include "base/integers.h"
#include "sardonyx/value.h"

namespace sardonyx {

bool is_growing_cache(const Tensor& tensor);
/// Looks inside sequences too.
bool holds_growing_cache(const Value& value);

/// The strides of any tensor, in elements.
Shape strides_in_memory(const Tensor& tensor);

/// An uninitialised cache, of rank 2 or more and not empty.
Tensor new_growing_cache(ElementType type, const Shape& shape, BufferPool& pool);

/// `past` with `count` more positions, which are the caller's to fill. Gives nothing unless `past` is the
/// newest state of a cache that has the room; of several callers, only one succeeds.
std::optional<Tensor> extend_in_place(const Tensor& past, int64_t count);

/// The number of matrices in a tensor of rank 2 or more.
int64_t matrix_count(const Tensor& tensor);

/// Copies the matrices `begin..end` of `from` into those of `to`, from `position` on. Either may be dense.
void copy_matrices(const Tensor& from, Tensor& to, int64_t position, int64_t begin, int64_t end);

}  // namespace sardonyx
