// Normalisations of images, with a scale and a bias for each channel or group of channels.

#include <cmath>

#include "graph/op.h"
#include "kernels/vector/normalize.h"
#include "ops/real_elements.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

/// An image as `outer x channels x inner`.
kernels::Slices around_channels(const Tensor& x, const ImageLayout& layout) {
  if (x.rank() == 1) return {x.size(), 1, 1};
  const AxisView view = view_around(x.shape(), layout.channels_last ? -1 : 1);
  return {view.outer, view.length, view.inner};
}

class BatchNormalization {
 public:
  explicit BatchNormalization(const Attributes& attributes)
      : layout_(attributes),
        epsilon_(attributes.real("epsilon", 1e-5F)),
        momentum_(attributes.real("momentum", 0.9F)),
        training_(attributes.flag("training_mode")) {}

  void infer(Inference& node) const {
    // Before opset 14, training also gave the batch's own mean and variance.
    for (int i = 1; i < node.output_count(); ++i)
      node.output(i) = Type::tensor(node.type(3), node.input(3).shape);
    for (int i = 0; i < 5; ++i) node.require_type(i, kFloats);
    const Dims& shape = node.shape(0);
    node.set_shape(0, shape);
    require(!shape.empty(), "the input needs a batch axis, but has the shape {}", shape);
    const Dim channels = shape.size() == 1 ? Dim(1) : layout_.channels(shape);
    const Dim count = product(node.shape(1));
    require(!differ(count, channels) || !differ(count, product(shape, 1, shape.size())),
            "the scale has {} elements, but the input has {} channels", count, channels);
    for (int i = 2; i < 5; ++i) unify(product(node.shape(i)), count, "the sizes of the parameters");
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    kernels::Slices image = around_channels(x, layout_);
    // With the former `spatial` = 0, each element of a sample has its own parameters.
    if (args.input(1).size() != image.length) image = {x.shape()[0], args.input(1).size(), 1};
    dispatch(kFloats, x.type(), [&]<class T>() { normalize<T>(image, args); });
  }

 private:
  template <class T>
  void normalize(const kernels::Slices& image, const Args& args) const {
    Workspace& workspace = args.workspace();
    const int64_t channels = image.length;
    const T* x = args.in<T>(0);
    T* y = args.out<T>(0);
    const T* scale = reals_as<T>(args.input(1), workspace);
    const T* bias = reals_as<T>(args.input(2), workspace);
    const T* mean = reals_as<T>(args.input(3), workspace);
    const T* variance = reals_as<T>(args.input(4), workspace);
    if (training_ || args.output_count() > 1) {
      T* batch = workspace.scratch<T>(2 * channels);
      train(image, x, batch, args);
      mean = batch;
      variance = batch + channels;
    }
    if (args.output(0).size() == 0) return;
    T* factor = workspace.scratch<T>(channels);
    for (int64_t c = 0; c < channels; ++c) factor[c] = scale[c] / std::sqrt(variance[c] + epsilon_);
    if (image.inner == 1) {
      return workspace.parallel_ranges(image.outer, channels / 2 + 4, [&](int64_t begin, int64_t end) {
        kernels::rescale_columns(x + begin * channels, y + begin * channels, end - begin, channels, mean,
                                 factor, bias);
      });
    }
    workspace.parallel_ranges(image.outer * channels, image.inner / 2 + 20, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t c = plane % channels;
        kernels::rescale(x + plane * image.inner, y + plane * image.inner, image.inner, mean[c], factor[c],
                         bias[c]);
      }
    });
  }

  /// Writes the batch's means and then its variances to `batch`, and fills the outputs after the first.
  template <class T>
  void train(const kernels::Slices& image, const T* x, T* batch, const Args& args) const {
    const int64_t channels = image.length;
    args.workspace().parallel_ranges(
        channels, image.outer * (image.inner + 50), [&](int64_t begin, int64_t end, Workspace& local) {
          T* gathered = local.scratch<T>(image.outer * image.inner);
          for (int64_t c = begin; c < end; ++c) {
            for (int64_t n = 0; n < image.outer; ++n)
              std::copy_n(x + (n * channels + c) * image.inner, image.inner, gathered + n * image.inner);
            const kernels::Moments moments = kernels::moments_of(gathered, image.outer * image.inner);
            batch[c] = static_cast<T>(moments.mean);
            batch[channels + c] = static_cast<T>(moments.variance);
          }
        });
    for (int i = 1; i < args.output_count(); ++i) {
      const int statistic = (i - 1) % 2;
      const double* running = reals_as<double>(args.input(3 + statistic), args.workspace());
      const double kept = i < 3 ? momentum_ : 0;
      dispatch(kFloats, args.output(i).type(), [&]<class U>() {
        for (int64_t c = 0; c < channels; ++c) {
          args.out<U>(i)[c] =
              static_cast<U>(running[c] * kept + batch[statistic * channels + c] * (1 - kept));
        }
      });
    }
  }

  ImageLayout layout_;
  float epsilon_;
  float momentum_;
  bool training_;
};

/// InstanceNormalization is the case of one channel in each group, and may have its floats channels-last.
class GroupNormalization {
 public:
  explicit GroupNormalization(const Attributes& attributes)
      : layout_(attributes),
        groups_(attributes.integer("num_groups", 0)),
        epsilon_(attributes.real("epsilon", 1e-5F)) {
    require(groups_ > 0 || !attributes.has("num_groups"), "num_groups must be positive, but is {}", groups_);
  }

  void infer(Inference& node) const {
    for (int i = 0; i < 3; ++i) node.require_type(i, kFloats);
    const Dims& shape = node.shape(0);
    node.set_shape(0, shape);
    const Dim channels = layout_.channels(shape);
    require(!layout_.channels_last || groups_ == 0, "{} groups need the channels first", groups_);
    const Dim count = unify(node.shape(1, 1)[0], node.shape(2, 1)[0], "the lengths of scale and bias");
    // Opset 18 had parameters for each group.
    require(!differ(count, channels) || (groups_ > 0 && count == groups_),
            "the scale has {} elements, but the input has {} channels", count, channels);
    require(groups_ == 0 || channels.number() % groups_ == 0, "{} channels do not form {} groups", channels,
            groups_);
  }

  void run(const Args& args) const {
    if (layout_.channels_last) {
      const Shape& shape = args.input(0).shape();
      return kernels::normalize_columns({true, epsilon_, args.in<float>(1), args.in<float>(2)}, true,
                                        {shape[0], product(shape, 1, shape.size() - 1), shape.back()},
                                        args.in<float>(0), args.out<float>(0), args.workspace());
    }
    dispatch(kFloats, args.input(0).type(), [&]<class T>() { normalize<T>(args); });
  }

 private:
  template <class T>
  void normalize(const Args& args) const {
    const AxisView image = view_around(args.input(0).shape(), 1);
    const int64_t groups = groups_ > 0 ? groups_ : image.length;
    const int64_t members = image.length / groups;
    const bool per_group = args.input(1).size() != image.length;
    const T* scale = reals_as<T>(args.input(1), args.workspace());
    const T* bias = reals_as<T>(args.input(2), args.workspace());
    const int64_t size = members * image.inner;
    args.workspace().parallel_ranges(image.outer * groups, size + 80, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const T* x = args.in<T>(0) + item * size;
        T* y = args.out<T>(0) + item * size;
        const kernels::Moments moments = kernels::moments_of(x, size);
        const double factor = 1 / std::sqrt(moments.variance + epsilon_);
        const int64_t group = item % groups;
        for (int64_t m = 0; m < members; ++m) {
          const int64_t i = per_group ? group : group * members + m;
          kernels::rescale(x + m * image.inner, y + m * image.inner, image.inner, moments.mean,
                           factor * scale[i], bias[i]);
        }
      }
    });
  }

  ImageLayout layout_;
  int64_t groups_;
  float epsilon_;
};

}  // namespace

SARDONYX_OP(onnx, BatchNormalization, BatchNormalization, .inputs = {5, 5}, .outputs = {1, 5},
            .overwritable_input = 0);
SARDONYX_OP(onnx, GroupNormalization, GroupNormalization, .inputs = {3, 3}, .overwritable_input = 0);
SARDONYX_OP(onnx, InstanceNormalization, GroupNormalization, .inputs = {3, 3}, .overwritable_input = 0);

}  // namespace sardonyx
