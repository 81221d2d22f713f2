// Operators that read an image at computed positions, and the one that computes such positions.

#include <algorithm>

#include "graph/op.h"
#include "kernels/gemm/gemm.h"
#include "ops/image/point_samples.h"
#include "ops/kept_types.h"
#include "ops/real_elements.h"
#include "ops/required_shape.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

constexpr int kMostAxes = PointSamples<float>::kMostAxes;

Dims spatial_sizes(const Dims& image) {
  require(image.size() >= 3 && image.size() <= 2 + kMostAxes,
          "an image needs 1 to {} spatial axes, but has the shape {}", kMostAxes, image);
  return {image.begin() + 2, image.end()};
}

class GridSample {
 public:
  explicit GridSample(const Attributes& attributes) : sampling_(attributes) {}

  void infer(Inference& node) const {
    if (sampling_.mode != Interpolation::kNearest) node.require_type(0, kNumbers);
    node.require_type(1, kFloats);
    const Dims& image = node.shape(0);
    const Dims& grid = node.shape(1, node.rank(0));
    unify(std::ssize(spatial_sizes(image)), grid.back(), "the numbers of spatial axes and of coordinates");
    Dims shape{unify(image[0], grid[0], "the batch sizes"), image[1]};
    shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
    node.set_shape(0, shape);
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    Tensor& y = args.output(0);
    const int64_t channels = x.shape()[1];
    const int64_t plane = product(x.shape(), 2, x.rank());
    const int64_t points = product(y.shape(), 2, y.rank());
    if (sampling_.mode != Interpolation::kNearest || kFloats.contains(x.type())) {
      return compute_in_reals<ToInteger::kTruncate>(
          x, y, args.workspace(), [&]<class T>(const T* from, T* to) {
            for_blocks<T>(args, [&](const PointSamples<T>& samples, int64_t image, int64_t first) {
              samples.read(from + image * channels * plane, channels, plane,
                           to + image * channels * points + first, points);
            });
          });
    }
    const Tensor zero = zeros(x.type(), {});
    for_blocks<float>(args, [&](const PointSamples<float>& samples, int64_t image, int64_t first) {
      dispatch_width(x.type(), [&]<class T>() {
        const auto* from = static_cast<const T*>(x.raw_data());
        for (int64_t c = image * channels; c < (image + 1) * channels; ++c) {
          T* to = static_cast<T*>(y.raw_data()) + c * points + first;
          for (int64_t i = 0; i < samples.size(); ++i) {
            const int64_t pixel = samples.pixel_of(i);
            to[i] = pixel < 0 ? *static_cast<const T*>(zero.raw_data()) : from[c * plane + pixel];
          }
        }
      });
    });
  }

 private:
  /// Calls `read(samples, image, first point)` for each block of the grid's points.
  template <class T>
  void for_blocks(const Args& args, FunctionRef<void(const PointSamples<T>&, int64_t, int64_t)> read) const {
    constexpr int64_t kBlock = 256;
    const Shape& shape = args.input(0).shape();
    const std::span<const int64_t> sizes = std::span<const int64_t>(shape).subspan(2);
    const int64_t rank = std::ssize(sizes);
    const int64_t channels = shape[1];
    const int64_t points = args.output(0).size() / (shape[0] * channels);
    const int64_t blocks = ceil_div(points, kBlock);
    const T* grid = reals_as<T>(args.input(1), args.workspace());
    args.workspace().parallel_ranges(
        shape[0] * blocks, kBlock * (60 + 6 * channels), [&](int64_t begin, int64_t end, Workspace& local) {
          PointSamples<T> samples(sizes, sampling_.mode, sampling_.beyond, kBlock, local);
          for (int64_t item = begin; item < end; ++item) {
            const int64_t image = item / blocks;
            const int64_t first = item % blocks * kBlock;
            const int64_t count = std::min(kBlock, points - first);
            samples.clear();
            for (int64_t i = first; i < first + count; ++i) {
              double coordinates[kMostAxes];
              for (int64_t axis = 0; axis < rank; ++axis) {
                // The grid names the last axis first.
                const T at = grid[(image * points + i + 1) * rank - 1 - axis] + 1;
                const auto size = static_cast<T>(sizes[axis]);
                coordinates[axis] = sampling_.aligns_corners ? at / 2 * (size - 1) : (at * size - 1) / 2;
              }
              samples.add(coordinates, 1);
            }
            read(samples, image, first);
          }
        });
  }

  GridSampling sampling_;
};

struct AffineGrid {
  bool align_corners;
  explicit AffineGrid(const Attributes& attributes) : align_corners(attributes.flag("align_corners")) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    const Dims size = node.sizes(1);
    require(size.size() == 4 || size.size() == 5, "size must have 4 or 5 entries, but is {}", size);
    const int64_t rank = std::ssize(size) - 2;
    const Dims& theta = node.shape(0, 3);
    require(!differ(theta[0], size[0]) && !differ(theta[1], rank) && !differ(theta[2], rank + 1),
            "theta of shape {} does not fit the size {}", theta, size);
    Dims shape{theta[0]};
    for (const Dim& length : spatial_sizes(size))
      shape.push_back(length.is_nonnegative() ? length : Dim::unknown());
    shape.emplace_back(rank);
    node.set_shape(0, shape);
  }

  double position(int64_t i, int64_t size) const {
    if (align_corners) return size > 1 ? 2 * static_cast<double>(i) / static_cast<double>(size - 1) - 1 : -1;
    return static_cast<double>(2 * i + 1) / static_cast<double>(size) - 1;
  }

  void run(const Args& args) const {
    const Shape& shape = args.output(0).shape();
    const int64_t rank = shape.back();
    const int64_t width = shape[rank];
    const int64_t height = shape[rank - 1];
    const int64_t depth = rank == 3 ? shape[1] : 1;
    args.workspace().parallel_ranges(shape[0] * depth * height, 10 * width, [&](int64_t begin, int64_t end) {
      dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
        T* y = args.out<T>(0);
        for (int64_t row = begin; row < end; ++row) {
          for (int64_t k = 0; k < rank; ++k) {
            const T* theta = args.in<T>(0) + (row / (depth * height) * rank + k) * (rank + 1);
            double base = theta[rank] + theta[1] * position(row % height, height);
            if (rank == 3) base += theta[2] * position(row / height % depth, depth);
            for (int64_t i = 0; i < width; ++i)
              y[(row * width + i) * rank + k] = static_cast<T>(base + theta[0] * position(i, width));
          }
        }
      });
    });
  }
};

/// Samples a block of output pixels' windows into columns, and multiplies the weights by those.
class DeformConv {
 public:
  explicit DeformConv(const Attributes& attributes)
      : window_(attributes),
        groups_(attributes.integer("group", 1)),
        offset_groups_(attributes.integer("offset_group", 1)) {
    require(groups_ > 0 && offset_groups_ > 0, "group and offset_group must be positive, but are {} and {}",
            groups_, offset_groups_);
  }

  void infer(Inference& node) const {
    node.require_type(kImage, kFloats);
    for (const int i : {kWeights, kOffsets, kBias, kMask}) node.require_same_type(kImage, i);
    const Dims& image = node.shape(kImage);
    const Dims& weights = node.shape(kWeights, node.rank(kImage));
    const Dims kernel = spatial_sizes(weights);
    const Dims sizes = window_.output_sizes(spatial_sizes(image), to_numbers(kernel));
    const auto shape_with = [&](const Dim& channels) {
      Dims shape{image[0], channels};
      shape.insert(shape.end(), sizes.begin(), sizes.end());
      return shape;
    };
    node.set_shape(0, shape_with(weights[0]));
    unify(image[1], weights[1] * groups_, "the channels of the input and of the weights' groups");
    require(weights[0].number() % groups_ == 0 && image[1].number() % offset_groups_ == 0,
            "the channels do not form {} groups and {} offset groups", groups_, offset_groups_);
    if (node.has_input(kBias))
      unify(node.shape(kBias, 1)[0], weights[0], "the numbers of biases and filters");
    for (const int i : {kOffsets, kMask}) {
      const Dim fields = product(kernel) * offset_groups_ * (i == kOffsets ? std::ssize(kernel) : 1);
      require_shape(node, i, format("input {}", i), shape_with(fields));
    }
  }

  kernels::Window bind(const Args& args) const {
    const auto spatial = [&](int i) {
      return Shape(args.input(i).shape().begin() + 2, args.input(i).shape().end());
    };
    return window_.resolve(spatial(kImage), spatial(kWeights));
  }

  void run(const kernels::Window& window, const Args& args) const {
    const int64_t pixels = product_of(window, &kernels::WindowAxis::output);
    const int64_t blocks = ceil_div(pixels, kBlock);
    args.workspace().parallel_for(args.output(0).shape()[0] * blocks, [&](int64_t item, Workspace& local) {
      const int64_t first = item % blocks * kBlock;
      dispatch_kept(kFloats, args.input(kImage).type(), [&]<class T>() {
        convolve<T>(window, args, item / blocks, first, std::min(kBlock, pixels - first), local);
      });
    });
  }

 private:
  enum Input { kImage, kWeights, kOffsets, kBias, kMask };
  static constexpr int64_t kBlock = 96;

  template <class T>
  void convolve(const kernels::Window& window, const Args& args, int64_t image, int64_t first, int64_t count,
                Workspace& workspace) const {
    const Shape& shape = args.input(kImage).shape();
    const int64_t rank = std::ssize(window);
    const int64_t channels = shape[1];
    const int64_t plane = product_of(window, &kernels::WindowAxis::input);
    const int64_t pixels = product_of(window, &kernels::WindowAxis::output);
    const int64_t taps = product_of(window, &kernels::WindowAxis::kernel);
    const T* mask = args.optional_in<T>(kMask);
    T* columns = workspace.scratch<T>(checked_multiply(channels * taps, count));
    PointSamples<T> samples(std::span<const int64_t>(shape).subspan(2), Interpolation::kLinear,
                            Beyond::kZeros, count, workspace);
    // Where each pixel's window starts, along each axis.
    auto* corners = workspace.scratch<int64_t>(count * rank);
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      for (int64_t i = rank, rest = first + pixel; i-- > 0; rest /= window[i].output)
        corners[pixel * rank + i] = rest % window[i].output * window[i].stride - window[i].pad_before;
    }
    const T* offsets = args.in<T>(kOffsets);
    for (int64_t field = 0; field < offset_groups_ * taps; ++field) {
      const int64_t map = image * offset_groups_ * taps + field;
      int64_t tap[kMostAxes];
      for (int64_t i = rank, rest = field; i-- > 0; rest /= window[i].kernel)
        tap[i] = rest % window[i].kernel * window[i].dilation;
      samples.clear();
      for (int64_t pixel = first; pixel < first + count; ++pixel) {
        double coordinates[kMostAxes];
        for (int64_t i = 0; i < rank; ++i) {
          coordinates[i] = static_cast<double>(corners[(pixel - first) * rank + i] + tap[i]) +
                           offsets[(map * rank + i) * pixels + pixel];
        }
        samples.add(coordinates, mask != nullptr ? mask[map * pixels + pixel] : 1);
      }
      const int64_t members = channels / offset_groups_;
      const int64_t c = field / taps * members;
      samples.read(args.in<T>(kImage) + (image * channels + c) * plane, members, plane,
                   columns + (c * taps + field % taps) * count, taps * count);
    }

    const int64_t filters = args.output(0).shape()[1];
    const kernels::ProductSize size{filters / groups_, count, channels / groups_ * taps};
    T* y = args.out<T>(0) + image * filters * pixels + first;
    for (int64_t group = 0; group < groups_; ++group) {
      kernels::multiply<T>(size, {args.in<T>(kWeights) + group * size.rows * size.depth, size.depth},
                           {columns + group * size.depth * count, count}, y + group * size.rows * pixels,
                           pixels, workspace);
    }
    if (const T* bias = args.optional_in<T>(kBias)) {
      for (int64_t filter = 0; filter < filters; ++filter) {
        for (int64_t i = 0; i < count; ++i) y[filter * pixels + i] += bias[filter];
      }
    }
  }

  WindowAttributes window_;
  int64_t groups_;
  int64_t offset_groups_;
};

}  // namespace

SARDONYX_OP(onnx, GridSample, GridSample, .inputs = {2, 2});
SARDONYX_OP(onnx, AffineGrid, AffineGrid, .inputs = {2, 2});
SARDONYX_OP(onnx, DeformConv, DeformConv, .inputs = {3, 5});

}  // namespace sardonyx
