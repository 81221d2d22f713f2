#pragma once

// One element at a time, for the float types of 16 bits and fewer.

#include <cstdint>

#include "sardonyx/element_type.h"

namespace sardonyx {

float decode_narrow_float(ElementType type, std::uint16_t bits);

/// Rounds to nearest, ties to even. What is too large becomes the largest finite number if `saturate` is set
/// or the type has nothing else; otherwise infinity, or NaN in a type without one.
std::uint16_t encode_narrow_float(ElementType type, double value, bool saturate = false);

}  // namespace sardonyx
