// DFT and STFT.

#include <algorithm>

#include "graph/op.h"
#include "kernels/vector/fft.h"
#include "ops/kept_types.h"

namespace sardonyx {
namespace {

using kernels::Fft;

/// Where signals lie in a tensor, in scalars. Signal `s` starts at `s / count * outer + s % count * inner`.
struct SignalLayout {
  int64_t outer;
  int64_t inner;
  /// From sample to sample.
  int64_t step;
  int64_t samples;
  bool complex;
};

/// Transforms of one length, over `groups` times `count` signals.
struct Transforms {
  Fft fft;
  int64_t groups;
  int64_t count;
  SignalLayout input;
  SignalLayout output;
  bool inverse = false;

  template <class T>
  void run(const T* x, const T* window, T* y, Workspace& workspace) const {
    const int64_t signals = groups * count;
    const auto start = [&](const SignalLayout& layout, int64_t s) {
      return s / count * layout.outer + s % count * layout.inner;
    };
    workspace.parallel_ranges(ceil_div(signals, Fft::kSignals), 50 * fft.length(),
                              [&](int64_t begin, int64_t end, Workspace& local) {
                                auto* points = local.scratch<Fft::Point>(fft.length());
                                for (int64_t first = begin * Fft::kSignals; first < end * Fft::kSignals;
                                     first += Fft::kSignals) {
                                  local.check_stop();
                                  const int64_t lanes = std::min<int64_t>(Fft::kSignals, signals - first);
                                  std::fill_n(points, fft.length(), Fft::Point{});
                                  for (int lane = 0; lane < lanes; ++lane)
                                    load(x + start(input, first + lane), window, points, lane);
                                  fft.transform(points, local);
                                  for (int lane = 0; lane < lanes; ++lane)
                                    store(points, lane, y + start(output, first + lane));
                                }
                              });
  }

  template <class T>
  void load(const T* x, const T* window, Fft::Point* points, int lane) const {
    const int64_t length = fft.length();
    // A real result is made from half a spectrum, whose other half is its mirror image.
    const bool mirrors = !output.complex;
    const int64_t samples = std::min(input.samples, mirrors ? length / 2 + 1 : length);
    for (int64_t i = 0; i < samples; ++i) {
      const double weight = window != nullptr ? window[i] : 1;
      const double real = x[i * input.step] * weight;
      const double imaginary = input.complex ? x[i * input.step + 1] * weight : 0;
      points[i].real[lane] = real;
      points[i].imaginary[lane] = inverse ? -imaginary : imaginary;
      if (mirrors && i > 0 && 2 * i != length) {
        points[length - i].real[lane] = real;
        points[length - i].imaginary[lane] = imaginary;
      }
    }
  }

  template <class T>
  void store(const Fft::Point* points, int lane, T* y) const {
    const double scale = inverse ? 1 / static_cast<double>(fft.length()) : 1;
    for (int64_t i = 0; i < output.samples; ++i, y += output.step) {
      y[0] = static_cast<T>(points[i].real[lane] * scale);
      if (!output.complex) continue;
      // These bins of a real signal are real; rounding noise would flip their phase at random.
      const bool is_real = !input.complex && (i == 0 || 2 * i == fft.length());
      y[1] = is_real ? 0 : static_cast<T>(points[i].imaginary[lane] * (inverse ? -scale : scale));
    }
  }
};

void require_parts(const Dims& shape) {
  require(!differ(shape.back(), 1) || !differ(shape.back(), 2),
          "the last axis must have size 1 or 2, but the shape is {}", shape);
}

/// A length that an input gives.
Dim positive_scalar(Inference& node, int input, std::string_view name) {
  node.require_type(input, kIndices);
  const Dims values = node.dims(input);
  require(values.size() == 1 && (!values[0].is_number() || values[0].number() > 0),
          "{} must be one positive number, but is {}", name, values);
  return values[0].is_nonnegative() ? values[0] : Dim::unknown();
}

class Dft {
 public:
  explicit Dft(const Attributes& attributes)
      : default_axis_(attributes.integer("axis", -2)),
        inverse_(attributes.flag("inverse")),
        onesided_(attributes.flag("onesided")) {}

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    Dims shape = node.shape(0);
    node.set_shape(0, Dims(shape.size()));
    const int axis = normalize_axis(node.has_input(2) ? node.integer(2) : default_axis_, shape.size());
    require(axis + 1 < std::ssize(shape), "axis {} holds the real and imaginary parts", axis);
    require_parts(shape);
    require(!onesided_ || inverse_ || !differ(shape.back(), 1),
            "a one-sided transform needs a real input, but the shape is {}", shape);
    const bool gives_reals = inverse_ && onesided_;
    const Dim length = node.has_input(1) ? positive_scalar(node, 1, "dft_length")
                       : gives_reals     ? (shape[axis] - 1) * 2
                                         : shape[axis];
    require(!length.is_number() || length.number() > 0, "the transform's length must be positive, but is {}",
            length);
    shape[axis] = onesided_ && !inverse_ ? floor_div(length, 2) + 1 : length;
    shape.back() = gives_reals ? 1 : 2;
    node.set_shape(0, shape);
  }

  Transforms bind(const Args& args) const {
    const int64_t axis = args.has_input(2) ? to_int(args.input(2)) : default_axis_;
    const auto layout_of = [&](const Shape& shape) {
      const AxisView view = view_around(shape, axis);
      return SignalLayout{view.length * view.inner, shape.back(), view.inner, view.length, shape.back() == 2};
    };
    const SignalLayout input = layout_of(args.input(0).shape());
    const SignalLayout output = layout_of(args.output(0).shape());
    const int64_t length = args.has_input(1) ? to_int(args.input(1))
                           : inverse_        ? output.samples
                                             : input.samples;
    return {Fft(length, args.workspace()),
            args.output(0).size() / output.outer,
            output.step / output.inner,
            input,
            output,
            inverse_};
  }

  void run(const Transforms& transforms, const Args& args) const {
    dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
      transforms.run<T>(args.in<T>(0), nullptr, args.out<T>(0), args.workspace());
    });
  }

 private:
  int64_t default_axis_;
  bool inverse_;
  bool onesided_;
};

class Stft {
 public:
  explicit Stft(const Attributes& attributes) : onesided_(attributes.flag("onesided", true)) {}

  void infer(Inference& node) const {
    node.require_type(kSignal, kFloats);
    node.require_same_type(kSignal, kWindow);
    node.set_shape(0, {Dim::unknown(), Dim::unknown(), Dim::unknown(), 2});
    // PyTorch exports a real signal without its last axis.
    const Dims& signal = node.rank(kSignal) == 2 ? node.shape(kSignal) : node.shape(kSignal, 3);
    if (signal.size() == 3) require_parts(signal);
    Dim length = node.has_input(kWindow) ? node.shape(kWindow, 1)[0] : signal[1];
    if (node.has_input(kLength)) {
      const Dim given = positive_scalar(node, kLength, "frame_length");
      length = node.has_input(kWindow) ? unify(length, given, "the lengths of window and frame") : given;
    }
    const Dim room = signal[1] - length;
    require(length != 0 && !room.is_negative(), "a frame of {} samples does not fit a signal of {}", length,
            signal[1]);
    const Dim frames = floor_div(room, positive_scalar(node, kStep, "frame_step")) + 1;
    node.set_shape(0, {signal[0], frames, onesided_ ? floor_div(length, 2) + 1 : length, 2});
  }

  Transforms bind(const Args& args) const {
    const Shape& signal = args.input(kSignal).shape();
    const Shape& output = args.output(0).shape();
    const int64_t parts = signal.size() == 3 ? signal[2] : 1;
    const int64_t length = args.has_input(kLength)   ? to_int(args.input(kLength))
                           : args.has_input(kWindow) ? args.input(kWindow).size()
                                                     : signal[1];
    const int64_t step = std::min(to_int(args.input(kStep)), signal[1]);
    return {Fft(length, args.workspace()),
            output[0],
            output[1],
            {signal[1] * parts, step * parts, parts, length, parts == 2},
            {output[1] * output[2] * 2, output[2] * 2, 2, output[2], true}};
  }

  void run(const Transforms& transforms, const Args& args) const {
    dispatch_kept(kFloats, args.input(kSignal).type(), [&]<class T>() {
      transforms.run(args.in<T>(kSignal), args.optional_in<T>(kWindow), args.out<T>(0), args.workspace());
    });
  }

 private:
  enum Input { kSignal, kStep, kWindow, kLength };

  bool onesided_;
};

}  // namespace

SARDONYX_OP(onnx, DFT, Dft, .inputs = {1, 3});
SARDONYX_OP(onnx, STFT, Stft, .inputs = {2, 4});

}  // namespace sardonyx
