#pragma once

// Euclidean distances between two sets of points. Differences are squared directly: going through a matrix
// product would lose the small distances, which are the ones that matter, to cancellation.

#include "base/workspace.h"

namespace sardonyx::kernels {

/// Points laid out so that one vector holds the same coordinate of several. `T` is float or double.
template <class T>
struct PackedPoints {
  static constexpr int64_t kPanel = 32;
  static int64_t size(int64_t count, int64_t depth) {
    return checked_multiply(round_up(count, kPanel), depth);
  }

  /// `to` has room for `size(count, depth)` elements.
  static PackedPoints pack(const T* points, int64_t count, int64_t depth, T* to, const Workspace& workspace);

  const T* data = nullptr;
  int64_t count = 0;
  int64_t depth = 0;
};

enum class Distance { kSquared, kEuclidean };

/// Writes `rows x others.count` distances.
template <class T>
void distances(Distance kind, const T* points, int64_t rows, const PackedPoints<T>& others, T* out,
               Workspace& workspace);

/// Turns squared distances into `exp(-gamma * distance)`.
void radial_basis(float gamma, float* values, int64_t count);

}  // namespace sardonyx::kernels
