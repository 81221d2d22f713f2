#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sardonyx::cache {

// Both are XXH3, which is as fast as memory, and no defence against collisions that are made on purpose.

/// 128 bits, as 32 hexadecimal digits. They stand in for the bytes.
std::string digest(std::string_view bytes);
inline constexpr std::size_t kDigestSize = 32;

std::uint64_t checksum(std::string_view bytes);

}  // namespace sardonyx::cache
