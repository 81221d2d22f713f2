#pragma once

// The block formats of GGUF files.

#include <cstdint>
#include <span>
#include <string_view>

namespace sardonyx::kernels {

struct GgufFormat {
  std::string_view name;
  /// Of one block.
  int elements;
  int bytes;
  /// The blocks may lie at any address.
  void (*decode)(const std::uint8_t* blocks, std::int64_t count, float* to);
};

std::span<const GgufFormat> gguf_formats();

}  // namespace sardonyx::kernels
