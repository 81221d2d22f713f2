#pragma once

// A shader's way from the library to a driver. The library holds one compressed form of each, which is fitted
// to the device as it is loaded.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sardonyx::vulkan {

struct Adapter;

/// SPIR-V, each word in bytes of seven bits, of which all but the last have their top bit set.
using Shader = std::span<const uint8_t>;

/// Returns the count of bytes, and writes them unless `to` is null.
constexpr size_t compress_words(std::span<const uint32_t> words, uint8_t* to) {
  size_t count = 0;
  const uint32_t* const end = words.data() + words.size();
  for (const uint32_t* word = words.data(); word != end; ++word) {
    for (uint32_t rest = *word;; rest >>= 7) {
      if (to != nullptr) to[count] = static_cast<uint8_t>(rest < 0x80 ? rest : rest | 0x80);
      ++count;
      if (rest < 0x80) break;
    }
  }
  return count;
}

template <const auto& kWords>
inline constexpr auto kCompressed = [] {
  std::array<uint8_t, compress_words(kWords, nullptr)> bytes = {};
  compress_words(kWords, bytes.data());
  return bytes;
}();

/// The shader as this device takes it: told to keep infinities and NaN if it can promise that, and without
/// subgroup operations if it lacks them, since a device may refuse even those that never run.
std::vector<uint32_t> spirv_for(const Adapter& adapter, Shader shader);

}  // namespace sardonyx::vulkan
