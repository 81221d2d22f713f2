// Operators that test elements, or choose among them.

#include <cmath>

#include "graph/op.h"
#include "ops/elementwise/function.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

using namespace elementwise;

template <class T>
void select_loop(const Stretch& stretch) {
  const auto* flags = static_cast<const uint8_t*>(stretch.in[0].data);
  const auto* yes = static_cast<const T*>(stretch.in[1].data);
  const auto* no = static_cast<const T*>(stretch.in[2].data);
  generate<Weight::kLight>(static_cast<T*>(stretch.out), stretch.count, [=](int64_t i) {
    // Both are loaded first, so that the choice needs no branch.
    const T a = yes[i];
    const T b = no[i];
    return flags[i] != 0 ? a : b;
  });
}

struct Where {
  void infer(Inference& node) const {
    node.set_type(0, node.type(1));
    node.require_type(0, kBools);
    node.require_same_type(1, 2);
    infer_broadcast_shape(node);
    infer_content(node, [](const Dims& in) {
      return in[0] == 1 || in[1] == in[2] ? in[1] : in[0] == 0 ? in[2] : Dim::unknown();
    });
  }

  std::optional<Formula::Plan> bind(const Args& args) const {
    const ElementType type = args.output(0).type();
    if (type == ElementType::kString) return std::nullopt;
    const size_t width = size_of(type);
    const ElementLoop loop = width == 1   ? select_loop<uint8_t>
                             : width == 2 ? select_loop<uint16_t>
                             : width == 4 ? kernels::select_words
                             : width == 8 ? select_loop<uint64_t>
                                          : select_loop<Opaque<16>>;
    return Formula::Plan{loop, Broadcast(args, 3, {.cost = 4, .piece_size = 1024})};
  }

  void run(const std::optional<Formula::Plan>& plan, const Args& args) const {
    if (plan) return plan->broadcast.apply(args, plan->loop);
    const bool* flags = args.in<bool>(0);
    const auto* yes = args.in<std::string>(1);
    const auto* no = args.in<std::string>(2);
    auto* chosen = args.out<std::string>(0);
    for_each_element(args, [&](int64_t out, std::span<const int64_t> in) {
      chosen[out] = flags[in[0]] ? yes[in[1]] : no[in[2]];
    });
  }
};

struct Clip {
  void infer(Inference& node) const {
    node.output(0).shape = node.input(0).shape;
    node.require_type(0, kNumbers);
    for (const int i : {1, 2}) node.require_same_type(0, i);
    for (const int i : {1, 2}) {
      if (!node.has_input(i)) continue;
      require(!differ(product(node.shape(i)), 1), "a bound must be one value, but has the shape {}",
              node.shape(i));
    }
  }

  Broadcast bind(const Args& args) const { return {args, 1, {}}; }

  void run(const Broadcast& broadcast, const Args& args) const {
    dispatch_kept(kNumbers, args.input(0).type(), [&]<class T>() {
      using Limits = std::numeric_limits<T>;
      const T low = args.has_input(1)      ? *args.in<T>(1)
                    : Limits::has_infinity ? -Limits::infinity()
                                           : Limits::min();
      const T high = args.has_input(2)      ? *args.in<T>(2)
                     : Limits::has_infinity ? Limits::infinity()
                                            : Limits::max();
      if constexpr (std::is_same_v<T, float>) {
        broadcast.apply(args, kernels::float_loop<FloatFunction::kClip>(), {low, high});
      } else {
        broadcast.for_each(args, [&](const Broadcast::Piece& piece) {
          const auto* x = static_cast<const T*>(piece.in[0].data);
          generate<Weight::kLight>(static_cast<T*>(piece.out), piece.count, [=](int64_t i) {
            const T raised = x[i] < low ? low : x[i];
            return raised > high ? high : raised;
          });
        });
      }
    });
  }
};

/// Tells which elements are in some of the classes NaN, infinity and minus infinity.
struct Classify {
  bool nan;
  bool positive;
  bool negative;

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kBool);
    if (!is_float(node.type(0))) node.require_type(0, kFloats);
    node.set_shape(0, node.shape(0));
  }

  Broadcast bind(const Args& args) const { return {args, 1, {.cost = 6}}; }

  void run(const Broadcast& broadcast, const Args& args) const {
    const ElementType type = args.input(0).type();
    broadcast.for_each(args, [&](const Broadcast::Piece& piece) {
      auto* out = static_cast<uint8_t*>(piece.out);
      if (kFloats.contains(type)) {
        return dispatch_kept(kFloats, type, [&]<class T>() {
          const auto* x = static_cast<const T*>(piece.in[0].data);
          generate<Weight::kLight>(out, piece.count,
                                   [x, classes = *this](int64_t i) { return classes.hold(x[i]); });
        });
      }
      const auto* bytes = static_cast<const uint8_t*>(piece.in[0].data);
      for (int64_t i = 0; i < piece.count; ++i) out[i] = hold(decode_narrow_float(type, bytes[i]));
    });
  }

  template <class T>
  uint8_t hold(T x) const {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    return (nan & std::isnan(x)) | (positive & (x == kInfinity)) | (negative & (x == -kInfinity));
  }
};

struct IsNaN : Classify {
  explicit IsNaN(const Attributes& /*attributes*/) : Classify{true, false, false} {}
};

struct IsInf : Classify {
  explicit IsInf(const Attributes& attributes)
      : Classify{false, attributes.flag("detect_positive", true), attributes.flag("detect_negative", true)} {}
};

}  // namespace

SARDONYX_OP(onnx, Where, Where, .inputs = {3, 3}, .traits = kElementwise | kMovesData);
SARDONYX_OP(onnx, Clip, Clip, .inputs = {1, 3}, .traits = kElementwise);
SARDONYX_OP(onnx, IsNaN, IsNaN, .traits = kElementwise);
SARDONYX_OP(onnx, IsInf, IsInf, .traits = kElementwise);

}  // namespace sardonyx
