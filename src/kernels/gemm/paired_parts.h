#pragma once

// What the packing, the tile and the driver of paired_gemm.h share. The first two exist for AVX2 alone.

#include <bit>

#include "kernels/gemm/driver.h"
#include "kernels/gemm/paired_gemm.h"

namespace sardonyx::kernels::paired {

/// Of each 8 places along the depth, the first two are a pair, and so are the fifth and the sixth. The second
/// pair takes the identity with differences in place of sums, so that the two do not add up in a row of one
/// sign.
inline constexpr int64_t kUnit = 8;
inline constexpr int kTileRows = 4;

/// A part of a panel stays in the first-level cache.
inline int64_t part_count(int64_t depth) { return ceil_div(depth, int64_t{256}); }
inline int64_t part_start(int64_t depth, int64_t part) { return cut(depth, kUnit, part_count(depth), part); }

/// Within these, no product of scaled values nears the ends of float's range.
inline constexpr float kLeastSize = 0x1p-30F;
inline constexpr float kMostSize = 0x1p30F;
inline bool is_ordinary(float size) { return size >= kLeastSize && size <= kMostSize; }

inline float power_of_two_near(float positive) {
  constexpr uint32_t kRootOfTwo = 0x3504F3;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(positive) + 0x800000 - kRootOfTwo) & 0x7F800000);
}

struct DepthScaling {
  const float* inverses;
  /// The root mean square of the scales, by which they enlarge a row whose elements are alike.
  float gain;
};

/// Scales a packed panel, and fills in its columns of the scales and the sums. False if the weights are not
/// fit.
bool scale_panel(float* panel, int64_t depth, const DepthScaling& scaling, float* column_scales,
                 float* pair_sums, int64_t columns);

void multiply_strip(Matrix<float> a, const PairedMatrix& b, const Strip& strip, Workspace& workspace);

/// By the plain tile, on the scaled weights. `a` starts at the extent's first row and at `first_depth`.
void multiply_plainly(Matrix<float> a, const PairedMatrix& b, const Extent& extent, int64_t first_depth,
                      int64_t depth, const FloatOutput& output, Workspace& workspace);

}  // namespace sardonyx::kernels::paired
