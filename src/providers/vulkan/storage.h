#pragma once

// How tensors lie in a device's memory. Halves and bytes, which weights and caches are made of, are packed as
// on the host. Vulkan 1.1 promises only words of 32 bits, so other narrow integers and bools are widened to
// one word, and the types of 64 bits take two.

#include <cstddef>

#include "base/integers.h"
#include "sardonyx/tensor.h"

namespace sardonyx::vulkan {

bool is_storable(ElementType type);

/// Integers of 4 bits have a byte each, and are only read as codes.
bool is_packed(ElementType type);

/// Of an element that shaders compute with, which is never packed.
inline int64_t words_of(ElementType type) { return size_of(type) == 8 ? 2 : 1; }
inline int64_t stored_bytes(ElementType type, int64_t count) {
  return checked_multiply(count, is_packed(type) ? static_cast<int64_t>(size_of(type)) : 4 * words_of(type));
}
/// The type whose elements lie as those of this type do, once they are not packed.
ElementType unpacked_type(ElementType type);
inline int64_t stored_bytes(const Tensor& tensor) { return stored_bytes(tensor.type(), tensor.size()); }

/// The tensor may be misaligned.
void store(const Tensor& tensor, std::byte* to);
/// Fills a tensor that has its type, shape and memory.
void fetch(const std::byte* from, Tensor& tensor);

}  // namespace sardonyx::vulkan
