// Pools over regions of interest.

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/kept_types.h"

namespace sardonyx {
namespace {

/// Checks the image and the regions, which have `columns` numbers each, and sets the output's shape.
void infer_regions(Inference& node, int64_t columns, int64_t height, int64_t width) {
  node.require_type(0, kFloats);
  node.require_same_type(0, 1);
  const Dims& regions = node.shape(1, 2);
  require(!differ(regions[1], columns), "a region has {} numbers, but the regions have the shape {}", columns,
          regions);
  node.set_shape(0, {regions[0], node.shape(0, 4)[1], height, width});
}

void require_image(double index, const Shape& shape) {
  require(index >= 0 && index < static_cast<double>(shape[0]), "a region names image {} of {}", index,
          shape[0]);
}

class RoiAlign {
 public:
  explicit RoiAlign(const Attributes& attributes)
      : height_(attributes.integer("output_height", 1)),
        width_(attributes.integer("output_width", 1)),
        sampling_(attributes.integer("sampling_ratio", 0)),
        scale_(attributes.real("spatial_scale", 1)),
        averages_(attributes.choice("mode", {"avg", "max"}, 0) == 0),
        half_pixel_(attributes.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"},
                                      0) == 0) {
    require(height_ > 0 && width_ > 0, "the output's sizes must be positive, but are {} and {}", height_,
            width_);
    require(sampling_ >= 0 && sampling_ <= 1024, "sampling_ratio must be between 0 and 1024, but is {}",
            sampling_);
  }

  void infer(Inference& node) const {
    infer_regions(node, 4, height_, width_);
    node.require_type(2, Types<int64_t>{});
    unify(node.shape(2, 1)[0], node.shape(1)[0], "the numbers of batch indices and regions");
  }

  void run(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    const int64_t regions = args.output(0).shape()[0];
    for (const int64_t image : args.input(2).values<int64_t>())
      require_image(static_cast<double>(image), shape);
    args.workspace().parallel_ranges(
        regions, 25 * args.output(0).size() / regions, [&](int64_t begin, int64_t end, Workspace& local) {
          for (int64_t region = begin; region < end; ++region) {
            local.check_stop();
            const ScratchScope scope(local);
            dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() { align<T>(args, region, local); });
          }
        });
  }

 private:
  /// A position between two pixels of one axis.
  template <class T>
  struct Sample {
    int64_t low;
    int64_t high;
    T low_weight;
    T high_weight;
  };

  /// Each bin has `per_bin` samples. Those inside the image are listed, from `starts[bin]` on.
  template <class T>
  struct Bins {
    const Sample<T>* samples;
    const int64_t* starts;
    int64_t per_bin;

    std::span<const Sample<T>> operator[](int64_t bin) const {
      return {samples + starts[bin], samples + starts[bin + 1]};
    }
  };

  template <class T>
  Bins<T> place_samples(T from, T to, int64_t bins, int64_t size, Workspace& workspace) const {
    const T shift = half_pixel_ ? 0.5 : 0;
    const T start = from * scale_ - shift;
    T length = to * scale_ - shift - start;
    if (!half_pixel_) length = std::max<T>(length, 1);
    require(std::abs(length) < 1e7, "a region's side of {} pixels is too long", length);
    const T bin_length = length / static_cast<T>(bins);
    const int64_t per_bin =
        sampling_ > 0 ? sampling_ : std::max<int64_t>(static_cast<int64_t>(std::ceil(bin_length)), 0);
    auto* samples = workspace.scratch<Sample<T>>(checked_multiply(bins, per_bin));
    auto* starts = workspace.scratch<int64_t>(bins + 1);
    int64_t count = 0;
    for (int64_t bin = 0; bin < bins; ++bin) {
      starts[bin] = count;
      for (int64_t i = 0; i < per_bin && size > 0; ++i) {
        const T x = start + static_cast<T>(bin) * bin_length +
                    (static_cast<T>(i) + T{0.5}) * bin_length / static_cast<T>(per_bin);
        if (x < -1 || x > static_cast<T>(size)) continue;
        const int64_t low = std::min(static_cast<int64_t>(std::max<T>(x, 0)), size - 1);
        const T fraction = low == size - 1 ? 0 : std::max<T>(x, 0) - static_cast<T>(low);
        samples[count++] = {low, std::min(low + 1, size - 1), 1 - fraction, fraction};
      }
    }
    starts[bins] = count;
    return {samples, starts, per_bin};
  }

  template <class T>
  void align(const Args& args, int64_t region, Workspace& workspace) const {
    const Shape& shape = args.input(0).shape();
    const T* box = args.in<T>(1) + 4 * region;
    const Bins<T> rows = place_samples(box[1], box[3], height_, shape[2], workspace);
    const Bins<T> columns = place_samples(box[0], box[2], width_, shape[3], workspace);
    const int64_t plane = shape[2] * shape[3];
    const T* x = args.in<T>(0) + args.in<int64_t>(2)[region] * shape[1] * plane;
    T* y = args.out<T>(0) + region * shape[1] * height_ * width_;
    StopChecks checks(workspace);
    for (int64_t channel = 0; channel < shape[1];) {
      const int64_t together = averages_ && channel + kChannelsTogether <= shape[1] ? kChannelsTogether : 1;
      const auto pool = !averages_     ? &RoiAlign::pool_bins<T, 1, false>
                        : together > 1 ? &RoiAlign::pool_bins<T, kChannelsTogether, true>
                                       : &RoiAlign::pool_bins<T, 1, true>;
      (this->*pool)(rows, columns, x + channel * plane, shape[3], plane, y + channel * height_ * width_,
                    checks);
      channel += together;
    }
  }

  /// They share the work of finding their pixels.
  static constexpr int kChannelsTogether = 4;

  template <class T, int kChannels, bool kAverages>
  void pool_bins(const Bins<T>& rows, const Bins<T>& columns, const T* x, int64_t width, int64_t plane, T* y,
                 StopChecks& checks) const {
    const int64_t per_bin = std::max<int64_t>(rows.per_bin * columns.per_bin, 1);
    for (int64_t i = 0; i < height_; ++i) {
      for (int64_t j = 0; j < width_; ++j, ++y) {
        // Samples outside the image count as zeros.
        const int64_t inside = std::ssize(rows[i]) * std::ssize(columns[j]);
        T totals[kChannels] = {kAverages || inside < per_bin ? 0 : -std::numeric_limits<T>::infinity()};
        for (const Sample<T>& row : rows[i]) {
          checks.count(10 * kChannels * std::ssize(columns[j]));
          for (const Sample<T>& column : columns[j]) {
#pragma GCC unroll 4
            for (int channel = 0; channel < kChannels; ++channel) {
              const T* upper = x + channel * plane + row.low * width;
              const T* lower = x + channel * plane + row.high * width;
              const T a = upper[column.low] * column.low_weight;
              const T b = upper[column.high] * column.high_weight;
              const T c = lower[column.low] * column.low_weight;
              const T d = lower[column.high] * column.high_weight;
              T& total = totals[channel];
              // ONNX takes the largest of the weighted pixels, not of their sums.
              total =
                  kAverages
                      ? total + ((a + b) * row.low_weight + (c + d) * row.high_weight)
                      : std::max({total, std::max(a, b) * row.low_weight, std::max(c, d) * row.high_weight});
            }
          }
        }
#pragma GCC unroll 4
        for (int channel = 0; channel < kChannels; ++channel)
          y[channel * height_ * width_] =
              kAverages ? totals[channel] / static_cast<T>(per_bin) : totals[channel];
      }
    }
  }

  int64_t height_;
  int64_t width_;
  int64_t sampling_;
  float scale_;
  bool averages_;
  bool half_pixel_;
};

class MaxRoiPool {
 public:
  explicit MaxRoiPool(const Attributes& attributes)
      : bins_(attributes.integers("pooled_shape")), scale_(attributes.real("spatial_scale", 1)) {
    require(bins_.size() == 2 && bins_[0] > 0 && bins_[1] > 0,
            "pooled_shape must be two positive sizes, but is {}", bins_);
  }

  void infer(Inference& node) const { infer_regions(node, 5, bins_[0], bins_[1]); }

  void run(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    const int64_t plane = shape[2] * shape[3];
    dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
      const int64_t regions = args.output(0).shape()[0];
      args.workspace().parallel_ranges(
          regions * shape[1], 60 * bins_[0] * bins_[1] + plane, [&](int64_t begin, int64_t end) {
            T* y = args.out<T>(0) + begin * bins_[0] * bins_[1];
            for (int64_t item = begin; item < end; ++item) {
              const T* box = args.in<T>(1) + item / shape[1] * 5;
              require_image(box[0], shape);
              const T* x =
                  args.in<T>(0) + (static_cast<int64_t>(box[0]) * shape[1] + item % shape[1]) * plane;
              for (int64_t i = 0; i < bins_[0]; ++i) {
                const auto [top, bottom] = bin_range(box[2], box[4], i, bins_[0], shape[2]);
                for (int64_t j = 0; j < bins_[1]; ++j) {
                  const auto [left, right] = bin_range(box[1], box[3], j, bins_[1], shape[3]);
                  T best = top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0;
                  for (int64_t row = top; row < bottom; ++row) {
                    for (int64_t column = left; column < right; ++column)
                      best = std::max(best, x[row * shape[3] + column]);
                  }
                  *y++ = best;
                }
              }
            }
          });
    });
  }

 private:
  /// The pixels of one bin along one axis. The region includes both its ends.
  std::pair<int64_t, int64_t> bin_range(double from, double to, int64_t bin, int64_t bins,
                                        int64_t size) const {
    const float start = std::round(static_cast<float>(from) * scale_);
    const float last = std::round(static_cast<float>(to) * scale_);
    require(std::abs(start) < 1e9 && std::abs(last) < 1e9, "a region from {} to {} is out of range", from,
            to);
    const float step = std::max(last - start + 1, 1.0F) / static_cast<float>(bins);
    const auto pixel = [&](float offset) {
      return std::clamp<int64_t>(static_cast<int64_t>(start + offset), 0, size);
    };
    return {pixel(std::floor(static_cast<float>(bin) * step)),
            pixel(std::ceil(static_cast<float>(bin + 1) * step))};
  }

  Shape bins_;
  float scale_;
};

}  // namespace

SARDONYX_OP(onnx, RoiAlign, RoiAlign, .inputs = {3, 3});
SARDONYX_OP(onnx, MaxRoiPool, MaxRoiPool, .inputs = {2, 2});

}  // namespace sardonyx
