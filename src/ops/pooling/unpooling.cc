// Operators that put the contents of windows back into an image.

#include <algorithm>
#include <cstring>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/image/inside.h"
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
      const auto* indices = args.in<int64_t>(1);
      T* to = y.data<T>();
      const int64_t size = y.size();
      args.workspace().serial_ranges(args.input(1).size(), 30, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t index = indices[i];
          if (index < 0 || index >= size)
            fail("the index {} is outside an output of {} elements", index, size);
          to[index] = x[i];
        }
      });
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

  /// Consecutive elements of one channel's input, which go to pixels a stride apart.
  struct Run {
    int64_t first;
    int64_t pixel;
    int64_t count;
  };
  struct Plan {
    std::vector<Run> runs;
    int64_t stride = 1;
  };

  Plan bind(const Args& args) const {
    kernels::Window outer = window_.resolve(to_ints(args.input(kImage)), to_ints(args.input(kBlock)));
    if (args.input(0).size() == 0) return {};
    if (outer.empty()) return {{{0, 0, 1}}};
    const kernels::WindowAxis last = outer.back();
    outer.pop_back();
    const int64_t lines = product_of(outer, &kernels::WindowAxis::output);
    Plan plan{{}, last.stride};
    StopChecks checks(args.workspace());
    for_each_tap(outer, checks, [&](int64_t line, int64_t outer_tap, int64_t row) {
      checks.count(40 * last.kernel);
      for (int64_t tap = 0; tap < last.kernel; ++tap) {
        const int64_t shift = tap * last.dilation - last.pad_before;
        const kernels::Inside inside(shift, last.stride, last.output, last.input);
        if (inside.count() == 0) continue;
        plan.runs.push_back({((outer_tap * last.kernel + tap) * lines + line) * last.output + inside.first,
                             row * last.input + shift + inside.first * last.stride, inside.count()});
      }
    });
    // In the input's order, which is that of each pixel's sum.
    std::ranges::sort(plan.runs,
                      checks.counting([](const Run& a, const Run& b) { return a.first < b.first; }));
    // A run that continues the one before it, in the image too, joins it.
    size_t kept = 0;
    for (const Run run : plan.runs) {
      Run* before = kept > 0 ? &plan.runs[kept - 1] : nullptr;
      if (before != nullptr && before->first + before->count == run.first &&
          before->pixel + before->count * plan.stride == run.pixel) {
        before->count += run.count;
      } else {
        plan.runs[kept++] = run;
      }
    }
    plan.runs.resize(kept);
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    const ElementType type = args.input(0).type();
    if (type == ElementType::kComplex64) return add_up<float, 2>(plan, args);
    if (type == ElementType::kComplex128) return add_up<double, 2>(plan, args);
    dispatch(kNumbers + kBools + kStrings, type, [&]<class T>() {
      // Integers wrap around as unsigned ones do.
      constexpr bool kWraps = std::is_integral_v<T> && std::is_signed_v<T>;
      add_up<typename std::conditional_t<kWraps, std::make_unsigned<T>, std::type_identity<T>>::type, 1>(
          plan, args);
    });
  }

 private:
  enum Input { kColumns, kImage, kBlock };

  template <class T, int kParts>
  static void add_run(const T* from, int64_t count, int64_t stride, T* to) {
    if constexpr (std::is_same_v<T, float> && kParts == 1) {
      // The compiler makes vectors of each block, since all of it is read before any is written.
      const auto add_blocks = [&]<int kBlock>() {
        for (; count >= kBlock; count -= kBlock, from += kBlock, to += kBlock) {
          T sums[kBlock];
#pragma GCC unroll 16
          for (int i = 0; i < kBlock; ++i) sums[i] = to[i] + from[i];
#pragma GCC unroll 16
          for (int i = 0; i < kBlock; ++i) to[i] = sums[i];
        }
      };
      if (stride == 1) {
        add_blocks.template operator()<16>();
        add_blocks.template operator()<4>();
      }
      for (; count >= 4; count -= 4, from += 4, to += 4 * stride) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) to[i * stride] += from[i];
      }
    }
    for (const T* end = from + count * kParts; from != end; from += kParts, to += stride * kParts) {
      for (int part = 0; part < kParts; ++part) to[part] += from[part];
    }
  }

  template <class T, int kParts>
  static void add_up(const Plan& plan, const Args& args) {
    Tensor& output = args.output(0);
    const int64_t planes = output.shape()[0] * output.shape()[1];
    const int64_t plane = output.size() / planes * kParts;
    const int64_t inputs = args.input(0).size() / planes * kParts;
    args.workspace().parallel_ranges(planes, inputs + plane, [&](int64_t begin, int64_t end) {
      const int64_t stride = plan.stride;
      for (int64_t i = begin; i < end; ++i) {
        const T* x = static_cast<const T*>(args.input(0).raw_data()) + i * inputs;
        T* y = static_cast<T*>(output.raw_data()) + i * plane;
        std::fill_n(y, plane, T{});
        for (const Run run : plan.runs)
          add_run<T, kParts>(x + run.first * kParts, run.count, stride, y + run.pixel * kParts);
      }
    });
  }

  WindowAttributes window_;
};

}  // namespace

SARDONYX_OP(onnx, MaxUnpool, MaxUnpool, .inputs = {2, 3});
SARDONYX_OP(onnx, Col2Im, Col2Im, .inputs = {3, 3});

}  // namespace sardonyx
