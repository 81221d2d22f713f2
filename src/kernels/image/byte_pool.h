#pragma once

// Pools of 8-bit codes.

#include "kernels/image/pool.h"
#include "kernels/vector/quantize.h"

namespace sardonyx::kernels {

struct BytePooling {
  Pooling pooling;
  /// A maximum is one of the input's codes, so only `input.type` matters to it.
  Quantization input;
  Quantization output;
};

/// The most codes in a window whose sum is sure to fit 32 bits.
inline constexpr int64_t kLargestByteWindow = int64_t{1} << 23;

/// Pools channels-last images.
void pool_bytes(const BytePooling& how, const PoolTaps& taps, int64_t images, int64_t channels,
                const uint8_t* x, uint8_t* y, Workspace& workspace);

/// Pools all the pixels of each image; with channels first, each plane is an image.
void pool_all_bytes(const BytePooling& how, int64_t images, int64_t pixels, int64_t channels,
                    const uint8_t* x, uint8_t* y, Workspace& workspace);

}  // namespace sardonyx::kernels
