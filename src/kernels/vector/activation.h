#pragma once

#include <cstdint>
#include <limits>

namespace sardonyx::kernels {

/// A function of one float, which other kernels can apply to their results while those are still in the
/// cache.
struct Activation {
  enum class Kind {
    kIdentity,
    kClip,         ///< To `alpha..beta`. Relu is one.
    kLeakyRelu,    ///< With slope `alpha`.
    kHardSigmoid,  ///< `alpha * x + beta`, clipped to 0..1.
    kHardSwish,    ///< `x` times the above.
    kSigmoid,
    kTanh,
    kSwish,  ///< `x * sigmoid(alpha * x)`.
    kGelu,
    kGeluTanh,
    kMish,
  };

  Kind kind = Kind::kIdentity;
  float alpha = 0;
  float beta = 0;

  static constexpr Activation relu() { return {Kind::kClip, 0, std::numeric_limits<float>::infinity()}; }
};

/// `out` may be `in`.
void activate(const Activation& activation, const float* in, float* out, std::int64_t count);

/// In place, on `rows` rows of `columns` floats that start `stride` apart.
void activate_block(const Activation& activation, float* data, std::int64_t rows, std::int64_t columns,
                    std::int64_t stride);

}  // namespace sardonyx::kernels
