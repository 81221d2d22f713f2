// Operators that put the contents of windows back into an image.

#include <algorithm>
#include <cstring>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

/// A shape that an input gives. A size that is not known to be valid is left unknown.
Dims sizes_from(Inference& node, int input) {
  return transformed(node.sizes(input), [](const Dim& size) { return size.is_nonnegative() ? size : Dim(); });
}

struct MaxUnpool {
  WindowAttributes window;
  explicit MaxUnpool(const Attributes& attributes) : window(attributes) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    node.require_type(1, Types<int64_t>{});
    const kernels::Window axes = window.geometry(window.kernel_shape());
    const int rank = static_cast<int>(axes.size()) + 2;
    Dims shape = node.shape(0, rank);
    for (int i = 0; i < rank; ++i) unify(shape[i], node.shape(1, rank)[i], "the sizes of values and indices");
    if (node.has_input(2)) {
      shape = sizes_from(node, 2);
      require(std::ssize(shape) == rank, "output_shape must have {} entries, but is {}", rank, shape);
    } else {
      for (int i = 2; i < rank; ++i) {
        const kernels::WindowAxis& axis = axes[i - 2];
        shape[i] = (shape[i] - 1) * axis.stride + (axis.kernel - axis.pad_before - axis.pad_after);
        require(!shape[i].is_negative(), "the pads leave axis {} a negative size", i);
      }
    }
    node.set_shape(0, shape);
  }

  void run(const Args& args) const {
    Tensor& y = args.output(0);
    std::memset(y.raw_data(), 0, y.byte_size());
    dispatch(kFloats, y.type(), [&]<class T>() {
      const T* x = args.in<T>(0);
      StopChecks checks(args.workspace());
      for (const int64_t index : args.input(1).values<int64_t>()) {
        checks.count(30);
        require(index >= 0 && index < y.size(), "the index {} is outside an output of {} elements", index,
                y.size());
        y.data<T>()[index] = *x++;
      }
    });
  }
};

class Col2Im {
 public:
  explicit Col2Im(const Attributes& attributes) : window_(attributes) {}

  void infer(Inference& node) const {
    node.require_type(kBlock, kIndices);
    const Dims& input = node.shape(0, 3);
    const Dims image = sizes_from(node, kImage);
    const Shape block = node.ints(kBlock);
    const Dims positions = window_.output_sizes(image, block);
    unify(product(positions), input[2], "the numbers of blocks in the image and in the input");
    const int64_t block_size = element_count(block);
    require(!input[1].is_number() || input[1].number() % block_size == 0, "{} rows do not form blocks of {}",
            input[1], block_size);
    Dims shape{input[0], floor_div(input[1], block_size)};
    shape.insert(shape.end(), image.begin(), image.end());
    node.set_shape(0, shape);
  }

  /// For each input element of one channel, its pixel; or -1 in the padding.
  Shape bind(const Args& args) const {
    const kernels::Window window = window_.resolve(to_ints(args.input(kImage)), to_ints(args.input(kBlock)));
    if (args.input(0).size() == 0) return {};
    const int64_t positions = product_of(window, &kernels::WindowAxis::output);
    Shape pixels(positions * product_of(window, &kernels::WindowAxis::kernel), -1);
    StopChecks checks(args.workspace());
    for_each_tap(window, checks, [&](int64_t position, int64_t tap, int64_t pixel) {
      pixels[tap * positions + position] = pixel;
    });
    return pixels;
  }

  void run(const Shape& pixels, const Args& args) const {
    const ElementType type = args.input(0).type();
    if (type == ElementType::kComplex64) return add_up<float, 2>(pixels, args);
    if (type == ElementType::kComplex128) return add_up<double, 2>(pixels, args);
    dispatch(kNumbers + kBools + kStrings, type, [&]<class T>() {
      // Integers wrap around as unsigned ones do.
      constexpr bool kWraps = std::is_integral_v<T> && std::is_signed_v<T>;
      add_up<typename std::conditional_t<kWraps, std::make_unsigned<T>, std::type_identity<T>>::type, 1>(
          pixels, args);
    });
  }

 private:
  enum Input { kColumns, kImage, kBlock };

  template <class T, int kParts>
  static void add_up(const Shape& pixels, const Args& args) {
    Tensor& output = args.output(0);
    const int64_t planes = output.shape()[0] * output.shape()[1];
    const int64_t plane = output.size() / planes * kParts;
    args.workspace().parallel_ranges(planes, 2 * std::ssize(pixels) + plane, [&](int64_t begin, int64_t end) {
      const T* x = static_cast<const T*>(args.input(0).raw_data()) + begin * std::ssize(pixels) * kParts;
      for (int64_t i = begin; i < end; ++i) {
        T* y = static_cast<T*>(output.raw_data()) + i * plane;
        std::fill_n(y, plane, T{});
        for (const int64_t pixel : pixels) {
          for (int part = 0; part < kParts && pixel >= 0; ++part) y[pixel * kParts + part] += x[part];
          x += kParts;
        }
      }
    });
  }

  WindowAttributes window_;
};

}  // namespace

SARDONYX_OP(onnx, MaxUnpool, MaxUnpool, .inputs = {2, 3});
SARDONYX_OP(onnx, Col2Im, Col2Im, .inputs = {3, 3});

}  // namespace sardonyx
