#pragma once

#include <cmath>

#include "base/workspace.h"
#include "graph/attributes.h"
#include "ops/image/interpolation.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// What an image holds beyond its edges. A reflection turns at the outer pixels' centres, or at their far
/// sides.
enum class Beyond { kZeros, kBorder, kReflectAtEdges, kReflectAtCenters };

/// GridSample's attributes.
struct GridSampling {
  explicit GridSampling(const Attributes& attributes)
      : mode(attributes.choice("mode", {"nearest", "linear", "cubic"}, Interpolation::kLinear)),
        aligns_corners(attributes.flag("align_corners")),
        beyond(attributes.choice("padding_mode", {"zeros", "border", "reflection"}, Beyond::kZeros)) {
    if (beyond == Beyond::kReflectAtEdges && aligns_corners) beyond = Beyond::kReflectAtCenters;
  }

  Interpolation mode;
  bool aligns_corners;
  Beyond beyond;
};

/// Points between the pixels of an image, as weighted pixels: worked out once, and then read from every
/// channel. It lives in scratch memory.
template <class T>
class PointSamples {
 public:
  /// With this many spatial axes a cubic point already has 4,096 pixels.
  static constexpr int kMostAxes = 6;

  PointSamples(std::span<const int64_t> sizes, Interpolation mode, Beyond beyond, int64_t most_points,
               Workspace& workspace)
      : sizes_(sizes),
        reach_(static_cast<int>(mode)),
        beyond_(beyond),
        taps_(workspace.scratch<Tap>(most_points << (reach_ * sizes.size()))),
        ends_(workspace.scratch<int64_t>(most_points)) {}

  int64_t size() const { return points_; }
  void clear() { points_ = 0; }

  /// `coordinates` are in pixels, one for each axis.
  void add(const double* coordinates, T weight) {
    const int64_t begin = points_ > 0 ? ends_[points_ - 1] : 0;
    Tap* taps = taps_ + begin;
    if (reach_ == 1 && sizes_.size() == 2 && place_inner_bilinear(coordinates, weight, taps)) {
      ends_[points_++] = begin + 4;
      return;
    }
    taps[0] = {0, weight};
    int64_t count = 1;
    for (size_t axis = 0; axis < sizes_.size(); ++axis) {
      Tap along[4];
      const int64_t found = taps_along(coordinates[axis], sizes_[axis], along);
      for (int64_t j = count; j-- > 0;) {
        const Tap outer = taps[j];
        for (int64_t k = 0; k < found; ++k)
          taps[j * found + k] = {outer.pixel * sizes_[axis] + along[k].pixel, outer.weight * along[k].weight};
      }
      count *= found;
    }
    ends_[points_++] = begin + count;
  }

  /// Reads `channels` planes that lie `plane` apart, into rows that lie `row` apart.
  void read(const T* x, int64_t channels, int64_t plane, T* y, int64_t row) const {
    int64_t c = 0;
    for (; c + 4 <= channels; c += 4) read_together<4>(x + c * plane, plane, y + c * row, row);
    for (; c < channels; ++c) read_together<1>(x + c * plane, plane, y + c * row, row);
  }

  /// The first pixel of a point, or -1 if it lies among the zeros.
  int64_t pixel_of(int64_t point) const {
    const int64_t begin = point > 0 ? ends_[point - 1] : 0;
    return begin < ends_[point] ? taps_[begin].pixel : -1;
  }

 private:
  struct Tap {
    int64_t pixel;
    T weight;
  };

  template <int kChannels>
  void read_together(const T* x, int64_t plane, T* y, int64_t row) const {
    const Tap* tap = taps_;
    for (int64_t point = 0; point < points_; ++point) {
      T sums[kChannels] = {};
      for (const Tap* end = taps_ + ends_[point]; tap < end; ++tap) {
#pragma GCC unroll 4
        for (int c = 0; c < kChannels; ++c) sums[c] += x[c * plane + tap->pixel] * tap->weight;
      }
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) y[c * row + point] = sums[c];
    }
  }

  /// The usual case, without loops. False if the point is not surrounded by pixels.
  bool place_inner_bilinear(const double* at, T weight, Tap* taps) const {
    const int64_t width = sizes_[1];
    const auto within = [&](int axis) {
      return at[axis] >= 0 && at[axis] < static_cast<double>(sizes_[axis] - 1);
    };
    if (!within(0) || !within(1)) return false;
    const auto row = static_cast<int64_t>(at[0]);
    const auto column = static_cast<int64_t>(at[1]);
    const auto down = static_cast<T>(at[0] - static_cast<double>(row));
    const auto right = static_cast<T>(at[1] - static_cast<double>(column));
    const int64_t pixel = row * width + column;
    taps[0] = {pixel, weight * (1 - down) * (1 - right)};
    taps[1] = {pixel + 1, weight * (1 - down) * right};
    taps[2] = {pixel + width, weight * down * (1 - right)};
    taps[3] = {pixel + width + 1, weight * down * right};
    return true;
  }

  int64_t taps_along(double x, int64_t size, Tap* taps) const {
    constexpr double kFar = 1e15;
    x = x > -kFar ? std::min(x, kFar) : -kFar;  // NaN counts as far outside.
    const auto first = static_cast<int64_t>(reach_ == 0 ? std::rint(x) : std::floor(x) - reach_ + 1);
    int64_t count = 0;
    for (int64_t i = first; i < first + std::max(2 * reach_, 1); ++i) {
      const int64_t pixel = i >= 0 && i < size ? i : stand_in(i, size);
      const double distance = static_cast<double>(i) - x;
      const double weight = reach_ == 0   ? 1
                            : reach_ == 1 ? linear_weight(distance)
                                          : cubic_weight(distance, -0.75);
      if (pixel >= 0) taps[count++] = {pixel, static_cast<T>(weight)};
    }
    return count;
  }

  /// For a position outside the axis; -1 if it holds zero.
  int64_t stand_in(int64_t i, int64_t size) const {
    if (beyond_ == Beyond::kZeros || size == 0) return -1;
    if (beyond_ == Beyond::kBorder || size == 1) return i < 0 ? 0 : size - 1;
    const int64_t repeats_edge = beyond_ == Beyond::kReflectAtEdges ? 1 : 0;
    const int64_t period = 2 * (size - 1 + repeats_edge);
    const int64_t phase = (i % period + period) % period;
    return phase < size ? phase : period - repeats_edge - phase;
  }

  std::span<const int64_t> sizes_;
  /// Pixels that count on each side of a point.
  int reach_;
  Beyond beyond_;
  Tap* taps_;
  int64_t* ends_;
  int64_t points_ = 0;
};

}  // namespace sardonyx
