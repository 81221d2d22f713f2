#pragma once

#include <cstdint>

namespace sardonyx::kernels {

/// `y[i] = table[x[i]]`, for a table of 256 bytes. `y` may be `x`.
void look_up_bytes(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count);

}  // namespace sardonyx::kernels
