#pragma once

// Conversions of arrays to and from float. Those that narrow round to nearest, ties to even.

#include <cstdint>

namespace sardonyx::kernels {

void float16_to_float(const std::uint16_t* from, float* to, std::int64_t count);
void float_to_float16(const float* from, std::uint16_t* to, std::int64_t count);
void bfloat16_to_float(const std::uint16_t* from, float* to, std::int64_t count);
void float_to_bfloat16(const float* from, std::uint16_t* to, std::int64_t count);

/// Rounds towards zero and saturates. NaN becomes 0.
void float_to_int32(const float* from, std::int32_t* to, std::int64_t count);

}  // namespace sardonyx::kernels
