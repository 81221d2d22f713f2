#pragma once

#include <cstdint>

#include "kernels/vector/activation.h"

namespace sardonyx::kernels {

/// Named by the kernel's size and the outputs of one tile.
enum class WinogradForm { k3x3To2x2, k3x3To4x4, k3To4, k5To4, k7To2 };

inline constexpr int kMostWinogradPoints = 36;

/// Every output of a tile carries rounding errors of the tile's largest value, which may be this many times
/// the largest in the output's own window.
inline constexpr float kWidestRatio = 16;

/// The transforms of one form, for the active instruction set. Pixels and points are in row-major order, and
/// every channel count is a multiple of `lanes`.
struct WinogradTransforms {
  std::int64_t lanes;
  /// Along each axis that the kernel extends on.
  std::int64_t axis_points;
  /// From `[channel][tap][width]` to `[point][channel][width]`.
  void (*weights)(const float* taps, std::int64_t channels, std::int64_t width, float* points,
                  std::int64_t point_stride);
  /// The inverse of `weights`, to rounding: one tap's `count` weights, from those of every point.
  void (*tap)(std::int64_t tap, const float* points, std::int64_t point_stride, std::int64_t count,
              float* taps);
  /// A bit for each pixel of a tile that has a value within `kWidestRatio` of the tile's largest. None if
  /// that is not finite, or so large that a transform could overflow.
  std::uint64_t (*prominent)(const float* const* pixels, std::int64_t channels);
  void (*input)(const float* const* pixels, std::int64_t channels, float* points, std::int64_t point_stride);
  /// A residual may be its pixel.
  void (*output)(const float* points, std::int64_t point_stride, std::int64_t channels, const float* bias,
                 const float* const* residuals, const Activation& activation, float* const* pixels);
};

const WinogradTransforms& winograd_transforms(WinogradForm form);

}  // namespace sardonyx::kernels
