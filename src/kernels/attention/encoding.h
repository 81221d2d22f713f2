#pragma once

// The forms in which attention finds its keys and values. Whatever they are, it computes in float or double.

#include <cstddef>

#include "base/integers.h"

namespace sardonyx::kernels {

enum class Encoding : uint8_t {
  kFloat,
  kDouble,
  kFloat16,
  kBfloat16,
  kInt8,
  /// E4M3FN.
  kFloat8,
  /// -8 to 7, plus 8, two to a byte and the low half first. Rows start at whole bytes.
  kNibbles,
};

/// How much higher a float's exponent is than a `kFloat8`'s, in the place of the latter.
inline constexpr int32_t kFloat8Rebias = (127 - 7) << 3;

constexpr int64_t bytes_of(Encoding encoding, int64_t elements) {
  constexpr int64_t kNibblesIn[] = {8, 16, 4, 4, 2, 2, 1};
  return elements * kNibblesIn[static_cast<size_t>(encoding)] / 2;
}

/// A matrix for each head, at the head's offset from `data`. Strides and offsets count elements.
template <class Void>
struct HeadMatrices {
  Void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  Encoding encoding = Encoding::kFloat;

  const std::byte* address(int64_t offset, int64_t row = 0) const {
    return static_cast<const std::byte*>(data) + bytes_of(encoding, offset + row * row_stride);
  }
};

/// The element at this offset.
double decode_element(const HeadMatrices<const void>& matrices, int64_t offset);

/// Reads a block of the matrix that starts at `offset`, into rows that are `to_stride` apart.
void decode_rows(const HeadMatrices<const void>& matrices, int64_t offset, int64_t rows, int64_t columns,
                 float* to, int64_t to_stride);

/// Rounds to nearest, ties to even. Codes of 8 bits or fewer saturate.
void encode_row(const float* from, Encoding encoding, void* to, int64_t count);

}  // namespace sardonyx::kernels
