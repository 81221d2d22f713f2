#pragma once

// How tensors lie in a device's memory. Vulkan 1.1 promises only words of 32 bits, so narrower integers and
// bools are widened to one word, halves are held as floats, and the types of 64 bits take two words.

#include <cstddef>

#include "base/integers.h"
#include "sardonyx/tensor.h"

namespace sardonyx::vulkan {

bool is_storable(ElementType type);

inline int64_t words_of(ElementType type) { return size_of(type) == 8 ? 2 : 1; }
inline int64_t stored_bytes(ElementType type, int64_t count) {
  return checked_multiply(count, 4 * words_of(type));
}
inline int64_t stored_bytes(const Tensor& tensor) { return stored_bytes(tensor.type(), tensor.size()); }

/// The tensor may be misaligned.
void store(const Tensor& tensor, std::byte* to);
/// Fills a tensor that has its type, shape and memory.
void fetch(const std::byte* from, Tensor& tensor);

}  // namespace sardonyx::vulkan
