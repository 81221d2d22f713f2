#pragma once

// Elements narrower than a byte take a byte each in a `Tensor`. Files and ONNX Runtime pack them, low bits
// first.

#include <string>
#include <string_view>

#include "base/integers.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// Bytes that `count` elements take in a file.
int64_t stored_size(ElementType type, int64_t count);

/// `bytes` has the stored size.
Tensor unpack_bits(ElementType type, const Shape& shape, std::string_view bytes);

/// Replaces `packed` with `count` of the tensor's elements, from `first` on.
void pack_bits(const Tensor& tensor, int64_t first, int64_t count, std::string& packed);

}  // namespace sardonyx
