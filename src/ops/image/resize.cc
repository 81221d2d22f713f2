#include "ops/image/resize.h"

#include <cmath>
#include <numeric>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/image/resample_bytes.h"
#include "ops/image/interpolation.h"
#include "ops/real_elements.h"

namespace sardonyx {
namespace {

enum Input { kData, kRoi, kScales, kSizes };

/// What is asked of one axis.
struct Stretch {
  int64_t input;
  int64_t output;
  double scale;
  /// Whether the scale came as a float, and not from two sizes.
  bool scale_is_given = false;
  double roi_start = 0;
  double roi_end = 1;
  /// ONNX Runtime's positions for images of bytes, which pipelines are checked against to the last bit. They
  /// have 10 bits of fraction in a plain linear filter with the channels last, and are floats with
  /// antialiasing.
  enum class Precision { kFull, kTenBits, kFloat } precision = Precision::kFull;

  /// `x / scale`, such that a quotient that was meant to be whole or a half is just that.
  double shrink(double x) const {
    if (!scale_is_given) return x * static_cast<double>(input) / static_cast<double>(output);
    return input < (1 << 22) ? static_cast<float>(x / scale) : x / scale;
  }
};

/// Cuts off the fractions. An image of one colour keeps it, though the weights' sum may fall just short of 1.
template <class Real>
void truncate(std::span<Real> values) {
  constexpr Real kNudge = 1 + 4 * std::numeric_limits<Real>::epsilon();
  constexpr auto kAllWhole = static_cast<Real>(int64_t{1} << 48);
  for (Real& value : values)
    value = std::abs(value) < kAllWhole ? static_cast<Real>(static_cast<int64_t>(value * kNudge)) : value;
}

/// One pass for each axis that changes, from the last; or none if they do not suit.
std::vector<kernels::ByteResampler> byte_passes(const std::vector<kernels::ResampledAxis>& axes) {
  std::vector<kernels::ByteResampler> passes;
  if (!std::ranges::all_of(axes, kernels::ByteResampler::suits)) return passes;
  Shape sizes = transformed(axes, &kernels::ResampledAxis::input);
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].first.empty()) continue;
    sizes[i] = axes[i].output;
    element_count(sizes);  // Throws if a step on the way is too large.
    passes.emplace_back(axes[i], product(sizes, 0, i), product(sizes, i + 1, sizes.size()));
  }
  return passes;
}

class Resize {
 public:
  struct Plan {
    /// For antialiased bytes, in place of the resampler.
    std::vector<kernels::ByteResampler> byte_passes;
    kernels::Resampler resampler;
    /// For each axis, the outputs that lie outside the input.
    std::vector<Shape> outside;
  };

  explicit Resize(const Attributes& attributes)
      : mode_(attributes.choice("mode", {"nearest", "linear", "cubic"}, Interpolation::kNearest)),
        mapping_(
            attributes.choice("coordinate_transformation_mode",
                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"},
                              Mapping::kHalfPixel)),
        rounding_(attributes.choice("nearest_mode",
                                    {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"},
                                    Rounding::kHalfDown)),
        aspect_(attributes.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"},
                                  Aspect::kStretch)),
        axes_(attributes.integers("axes")),
        cubic_a_(attributes.real("cubic_coeff_a", -0.75F)),
        extrapolation_(attributes.real("extrapolation_value", 0)),
        antialias_(attributes.flag("antialias")),
        exclude_outside_(attributes.flag("exclude_outside")) {}

  void infer(Inference& node) const {
    if (mode_ != Interpolation::kNearest) node.require_type(kData, kNumbers);
    const Dims& input = node.shape(kData);
    const Shape axes = resized_axes(input.size());
    Dims shape = input;
    for (const int64_t axis : axes) shape[axis] = Dim::unknown();
    node.set_shape(0, shape);

    const auto is_given = [&](int i) { return node.has_input(i) && product(node.shape(i)).number() > 0; };
    const bool by_sizes = is_given(kSizes);
    require(by_sizes != is_given(kScales), "exactly one of scales and sizes must be given, but {}",
            by_sizes ? "both are" : "neither is");
    const Dim count = product(node.shape(by_sizes ? kSizes : kScales));
    require(count == std::ssize(axes), "{} axes are resized, but there are {} scales or sizes", axes.size(),
            count);
    if (by_sizes) {
      const Dims sizes = node.sizes(kSizes);
      const double scale = aspect_ == Aspect::kStretch ? 0 : common_scale(input, axes, to_numbers(sizes));
      for (size_t i = 0; i < axes.size(); ++i) {
        if (aspect_ != Aspect::kStretch) {
          shape[axes[i]] = to_size(scale * static_cast<double>(input[axes[i]].number()) + 0.5);
        } else if (sizes[i].is_nonnegative()) {
          shape[axes[i]] = sizes[i];
        }
      }
    } else {
      const std::vector<double> scales = node.doubles(kScales);
      for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = scaled_size(input[axes[i]], scales[i]);
    }
    node.set_shape(0, shape);
    if (mapping_ == Mapping::kCrop && is_given(kRoi)) {
      const std::vector<double> roi = node.doubles(kRoi);
      require(roi.size() == 2 * axes.size() &&
                  std::ranges::all_of(roi, [](double x) { return std::abs(x) < 1e30; }),
              "roi must hold {} finite numbers", 2 * axes.size());
    }
  }

  ResizeTables tables(const Args& args) const {
    require(args.input(kData).size() > 0, "an empty input cannot be resized to {}", args.output(0).shape());
    ResizeTables tables;
    for (const Stretch& stretch : stretches(args))
      tables.axes.push_back(tabulate(stretch, tables.outside.emplace_back(), args.workspace()));
    return tables;
  }

  Plan bind(const Args& args) const {
    auto [axes, outside] = tables(args);
    auto passes = antialiases_bytes(args) ? byte_passes(axes) : std::vector<kernels::ByteResampler>();
    return {std::move(passes), kernels::Resampler(std::move(axes), args.workspace()), std::move(outside)};
  }

  void run(const Plan& plan, const Args& args) const {
    const Tensor& x = args.input(kData);
    Tensor& y = args.output(0);
    Workspace& workspace = args.workspace();
    if (!plan.byte_passes.empty()) {
      const void* from = x.raw_data();
      for (const kernels::ByteResampler& pass : plan.byte_passes) {
        void* to =
            &pass == &plan.byte_passes.back() ? y.raw_data() : workspace.scratch<uint8_t>(pass.output_size());
        pass.run(static_cast<const uint8_t*>(from), static_cast<uint8_t*>(to), x.type() == ElementType::kInt8,
                 workspace);
        from = to;
      }
    } else if (mode_ != Interpolation::kNearest) {
      compute_in_reals<ToInteger::kRound>(x, y, workspace, [&](const auto* from, auto* to) {
        plan.resampler.interpolate(from, to, workspace);
        if (is_integer(x.type()) && mode_ == Interpolation::kLinear && !antialias_)
          truncate(std::span(to, y.size()));
      });
    } else if (x.type() != ElementType::kString) {
      plan.resampler.copy_nearest(x.raw_data(), y.raw_data(), size_of(x.type()), workspace);
    } else {
      auto* positions = workspace.scratch<int64_t>(x.size());
      auto* chosen = workspace.scratch<int64_t>(y.size());
      std::iota(positions, positions + x.size(), int64_t{0});
      plan.resampler.copy_nearest(positions, chosen, sizeof(int64_t), workspace);
      for (int64_t i = 0; i < y.size(); ++i) y.data<std::string>()[i] = x.data<std::string>()[chosen[i]];
    }
    if (mapping_ == Mapping::kCrop) extrapolate(plan, y);
  }

 private:
  enum class Mapping {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCrop
  };
  /// `kSimple` is how Upsample and opset 10 rounded.
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp, kSimple };
  enum class Aspect { kStretch, kNotLarger, kNotSmaller };

  bool antialiases_bytes(const Args& args) const {
    return antialias_ && mode_ != Interpolation::kNearest && size_of(args.input(kData).type()) == 1;
  }

  Shape resized_axes(size_t rank) const {
    return axes_.empty() ? numbers_below(rank) : normalize_axes(axes_, rank);
  }

  static int64_t to_size(double size) {
    require(size < 1e18, "the new size {} is too large", size);
    return static_cast<int64_t>(size);
  }

  static Dim scaled_size(const Dim& size, double scale) {
    require(scale > 0 && scale < 1e18, "a scale must be positive and finite, but one is {}", scale);
    if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
    int exponent = 0;
    if (std::frexp(scale, &exponent) == 0.5 && exponent > -30)
      return floor_div(size, int64_t{1} << (1 - exponent));
    if (!size.is_number()) return Dim::unknown();
    // Rounded to float, as in ONNX's own shape rule: 10 times 0.7 is then 7.
    const double exact = scale * static_cast<double>(size.number());
    return to_size(exact < (1 << 24) ? static_cast<float>(exact) : exact);
  }

  /// The one scale of all axes when the aspect ratio is kept.
  double common_scale(const Dims& input, const Shape& axes, const Shape& sizes) const {
    std::optional<double> common;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (input[axes[i]] == 0) continue;
      const double scale = static_cast<double>(sizes[i]) / static_cast<double>(input[axes[i]].number());
      if (!common || (aspect_ == Aspect::kNotLarger) == (scale < *common)) common = scale;
    }
    return common.value_or(1);
  }

  std::vector<Stretch> stretches(const Args& args) const {
    const Shape& input = args.input(kData).shape();
    const Shape& output = args.output(0).shape();
    std::vector<Stretch> all;
    all.reserve(input.size());
    for (size_t i = 0; i < input.size(); ++i) {
      all.push_back({input[i], output[i], static_cast<double>(output[i]) / static_cast<double>(input[i])});
    }
    const auto numbers = [&](int i) {
      return args.has_input(i) ? to_doubles(args.input(i)) : std::vector<double>();
    };
    const Shape axes = resized_axes(input.size());
    const std::vector<double> roi = mapping_ == Mapping::kCrop ? numbers(kRoi) : std::vector<double>();
    std::vector<double> scales = numbers(kScales);
    if (scales.empty() && aspect_ != Aspect::kStretch) {
      scales.assign(axes.size(), common_scale(to_dims(input), axes, to_ints(args.input(kSizes))));
    }
    // PyTorch and ONNX Runtime copy an image that keeps its size, as DINO's scales of (n + 0.1) / n rely on.
    if (input == output && mapping_ != Mapping::kCrop) return all;
    const bool is_coarse = mode_ == Interpolation::kLinear && !antialias_ &&
                           size_of(args.input(kData).type()) == 1 && input.size() == 4 &&
                           input[1] != output[1] && input[3] == output[3];
    for (size_t i = 0; i < axes.size(); ++i) {
      Stretch& stretch = all[axes[i]];
      if (is_coarse) stretch.precision = Stretch::Precision::kTenBits;
      if (antialiases_bytes(args)) {
        stretch.precision = Stretch::Precision::kFloat;
        stretch.scale = static_cast<float>(stretch.scale);
        stretch.scale_is_given = true;
      }
      if (!scales.empty()) {
        stretch.scale = scales[i];
        stretch.scale_is_given = true;
      }
      if (!roi.empty()) {
        stretch.roi_start = roi[i];
        stretch.roi_end = roi[axes.size() + i];
      }
    }
    return all;
  }

  /// Where output `o` lies in the input.
  double source_of(const Stretch& axis, double o) const {
    const auto input = static_cast<double>(axis.input);
    const auto output = static_cast<double>(axis.output);
    switch (mapping_) {
      case Mapping::kHalfPixelSymmetric:
        return (input - axis.shrink(output)) / 2 + axis.shrink(o + 0.5) - 0.5;
      case Mapping::kPytorchHalfPixel:
        return output > 1 ? axis.shrink(o + 0.5) - 0.5 : 0;
      case Mapping::kAlignCorners:
        return output > 1 ? o * (input - 1) / (output - 1) : 0;
      case Mapping::kAsymmetric:
        return axis.shrink(o);
      case Mapping::kHalfPixelForNearest:
        return axis.shrink(o + 0.5);
      case Mapping::kCrop: {
        const double span = (axis.roi_end - axis.roi_start) * (input - 1);
        return static_cast<float>(axis.roi_start * (input - 1) +
                                  (output > 1 ? o * span / (output - 1) : span / 2));
      }
      default:
        return axis.shrink(o + 0.5) - 0.5;
    }
  }

  double nearest_to(double x, double scale) const {
    if (rounding_ == Rounding::kHalfDown) return std::ceil(x - 0.5);
    if (rounding_ == Rounding::kHalfUp) return std::floor(x + 0.5);
    return rounding_ == Rounding::kUp || (rounding_ == Rounding::kSimple && scale < 1) ? std::ceil(x)
                                                                                       : std::floor(x);
  }

  kernels::ResampledAxis tabulate(const Stretch& stretch, Shape& outside, const Workspace& workspace) const {
    kernels::ResampledAxis axis{stretch.input, stretch.output};
    if (stretch.input == stretch.output && stretch.scale == 1 && stretch.roi_start == 0 &&
        stretch.roi_end == 1)
      return axis;
    const int64_t last = stretch.input - 1;
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double narrowing = antialias_ ? std::min(stretch.scale, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == Interpolation::kCubic ? 2 : 1) / narrowing));
    if (mode_ != Interpolation::kNearest) {
      axis.taps = std::min(2 * reach, stretch.input);
      axis.weights.reserve(checked_multiply(axis.output, axis.taps));
      axis.counts.reserve(axis.output);
    }
    // The tables grow as they are filled, since even clearing a large one takes long.
    axis.first.reserve(axis.output);
    StopChecks checks(workspace);
    for (int64_t o = 0; o < axis.output; ++o) {
      checks.count(50 * reach);
      double x = source_of(stretch, static_cast<double>(o));
      if (mapping_ == Mapping::kCrop && (x < 0 || x > static_cast<double>(last))) {
        outside.push_back(o);
        x = 0;
      }
      if (mode_ == Interpolation::kNearest) {
        axis.first.push_back(
            std::clamp<int64_t>(static_cast<int64_t>(nearest_to(x, stretch.scale)), 0, last));
        continue;
      }
      if (stretch.precision == Stretch::Precision::kTenBits)
        x = std::floor(static_cast<float>(x) * 1024) / 1024;
      if (stretch.precision == Stretch::Precision::kFloat) x = double{static_cast<float>(x) + 0.5F} - 0.5;
      const int64_t start = static_cast<int64_t>(std::floor(x)) - reach + 1;
      axis.first.push_back(std::clamp<int64_t>(start, 0, last));
      axis.counts.push_back(std::clamp<int64_t>(start + 2 * reach - 1, 0, last) - axis.first[o] + 1);
      axis.weights.resize((o + 1) * axis.taps);
      double* weights = &axis.weights[o * axis.taps];
      double total = 0;
      for (int64_t i = start; i < start + 2 * reach; ++i) {
        if (exclude_outside_ && (i < 0 || i > last)) continue;
        const double distance = (static_cast<double>(i) - x) * narrowing;
        const double weight =
            mode_ == Interpolation::kCubic ? cubic_weight(distance, cubic_a_) : linear_weight(distance);
        weights[std::clamp<int64_t>(i, 0, last) - axis.first[o]] += weight;
        total += weight;
      }
      for (int64_t k = 0; k < axis.taps && total != 0; ++k) weights[k] /= total;
    }
    return axis;
  }

  void extrapolate(const Plan& plan, Tensor& y) const {
    Tensor filler = zeros(y.type(), {});
    if ((kNumbers + kBools).contains(y.type())) store_real(extrapolation_, filler, 0);
    dispatch_width(y.type(), [&]<class T>() {
      for (int axis = 0; axis < y.rank(); ++axis) {
        const AxisView view = view_around(y.shape(), axis);
        for (int64_t outer = 0; outer < view.outer && !plan.outside[axis].empty(); ++outer) {
          for (const int64_t o : plan.outside[axis]) {
            std::fill_n(static_cast<T*>(y.raw_data()) + (outer * view.length + o) * view.inner, view.inner,
                        *static_cast<const T*>(filler.raw_data()));
          }
        }
      }
    });
  }

  Interpolation mode_;
  Mapping mapping_;
  Rounding rounding_;
  Aspect aspect_;
  Shape axes_;
  float cubic_a_;
  float extrapolation_;
  bool antialias_;
  bool exclude_outside_;
};

}  // namespace

ResizeTables resize_tables(const Attributes& attributes, const Args& args) {
  return Resize(attributes).tables(args);
}

SARDONYX_OP(onnx, Resize, Resize, .inputs = {1, 4});

}  // namespace sardonyx
