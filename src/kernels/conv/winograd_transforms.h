#pragma once

#include <cstdint>

#include "kernels/vector/activation.h"

namespace sardonyx::kernels {

/// Named by the kernel's size and the outputs of one tile.
enum class WinogradForm { k3x3To2x2, k3x3To4x4, k3To4, k4To5, k5To4 };

inline constexpr int kMostWinogradPoints = 36;
/// The points of all the parts of a kernel.
inline constexpr int kMostWinogradPixels = 160;

/// Every output of a tile carries rounding errors of the tile's largest value, which may be this many times
/// the largest in the output's own window.
inline constexpr float kWidestRatio = 16;

/// The transforms of one form, for the active instruction set. Pixels and points are in row-major order, and
/// every channel count is a multiple of a vector's lanes.
struct WinogradTransforms {
  /// How many axes it works along; and its points and taps along each of them.
  std::int64_t axes;
  std::int64_t axis_points;
  std::int64_t axis_taps;
  /// From `[channel][tap][width]` to `[point][channel][width]`.
  void (*weights)(const float* taps, std::int64_t channels, std::int64_t width, float* points,
                  std::int64_t point_stride);
  /// The inverse of `weights`, to rounding: one tap's `count` weights, from those of every point.
  void (*tap)(std::int64_t tap, const float* points, std::int64_t point_stride, std::int64_t count,
              float* taps);
  /// For each part, a bit for each of its pixels that has a value within `kWidestRatio` of the largest of all
  /// parts. None if that is not finite, or so large that a transform could overflow.
  void (*prominent)(const float* const* pixels, std::int64_t parts, std::int64_t channels,
                    std::uint64_t* bits);
  void (*input)(const float* const* pixels, std::int64_t channels, float* points, std::int64_t point_stride);
  /// A residual may be its pixel.
  void (*output)(const float* points, std::int64_t point_stride, std::int64_t channels, const float* bias,
                 const float* const* residuals, const Activation& activation, float* const* pixels);
};

const WinogradTransforms& winograd_transforms(WinogradForm form);

}  // namespace sardonyx::kernels
