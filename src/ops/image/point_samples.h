#pragma once

#include <cmath>

#include "base/workspace.h"
#include "ops/image/interpolation.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// What an image holds beyond its edges. A reflection turns at the outer pixels' centres, or at their far
/// sides.
enum class Beyond { kZeros, kBorder, kReflectAtEdges, kReflectAtCenters };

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

  void clear() { points_ = 0; }

  /// `coordinates` are in pixels, one for each axis.
  void add(const double* coordinates, T weight) {
    const int64_t begin = points_ > 0 ? ends_[points_ - 1] : 0;
    Tap* taps = taps_ + begin;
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

  void read(const T* plane, T* values) const {
    const Tap* tap = taps_;
    for (int64_t point = 0; point < points_; ++point) {
      const Tap* end = taps_ + ends_[point];
      T sum = 0;
      for (; end - tap >= 4; tap += 4)
        sum += (tap[0].of(plane) + tap[1].of(plane)) + (tap[2].of(plane) + tap[3].of(plane));
      for (; tap < end; ++tap) sum += tap->of(plane);
      values[point] = sum;
    }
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

    T of(const T* plane) const { return plane[pixel] * weight; }
  };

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
