#pragma once

#include "base/integers.h"

namespace sardonyx::kernels {

struct Rotation {
  const float* cosines;
  const float* sines;
  int64_t pairs;
  /// Whether the two of a pair are neighbours, or `pairs` apart.
  bool interleaved;
};

/// Turns the first pairs of `size` floats, each by its own angle, and copies the rest. `out` is not `in`.
void rotate_pairs(const Rotation& rotation, const float* in, float* out, int64_t size);

}  // namespace sardonyx::kernels
