// Operators that report sizes, and read no element.

#include <algorithm>

#include "graph/op.h"

namespace sardonyx {
namespace {

void set_sizes(Inference& node, Dims sizes, bool scalar) {
  node.set_shape(0, scalar ? Dims{} : Dims{std::ssize(sizes)});
  if (node.output(0).can_track_content()) node.output(0).content = std::move(sizes);
}

struct ShapeOf {
  int64_t start;
  int64_t end;
  explicit ShapeOf(const Attributes& attributes)
      : start(attributes.integer("start", 0)), end(attributes.integer("end", kVariadic)) {}

  template <class T>
  std::span<const T> part_of(const std::vector<T>& shape) const {
    const int64_t rank = std::ssize(shape);
    const auto place = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return std::span(shape).subspan(place(start), std::max<int64_t>(place(end) - place(start), 0));
  }

  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt64, Dims(1));
    const auto sizes = part_of(node.shape(0));
    set_sizes(node, {sizes.begin(), sizes.end()}, false);
  }
  void run(const Args& args) const {
    std::ranges::copy(part_of(args.input(0).shape()), args.out<int64_t>(0));
  }
};

struct Size {
  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt64, Dims{});
    set_sizes(node, {product(node.shape(0))}, true);
  }
  void run(const Args& args) const { *args.out<int64_t>(0) = args.input(0).size(); }
};

/// Stands for a whole chain of Shape, Gather and Concat. Element `i` is the size of axis `picks[i]` of input
/// `sources[i]`, or the number `picks[i]` where the source is -1.
struct Sizes {
  std::vector<int64_t> sources;
  std::vector<int64_t> picks;
  bool scalar;
  explicit Sizes(const Attributes& attributes)
      : sources(attributes.integers("sources")),
        picks(attributes.integers("picks")),
        scalar(attributes.flag("scalar")) {
    require(sources.size() == picks.size() && (!scalar || picks.size() == 1),
            "the sources {} do not match the picks {}", sources, picks);
  }

  void infer(Inference& node) const {
    node.set_type(0, ElementType::kInt64);
    Dims sizes = to_dims(picks);
    for (size_t i = 0; i < picks.size(); ++i) {
      if (sources[i] < 0) continue;
      require(sources[i] < node.input_count() && picks[i] >= 0, "there is no axis {} of input {}", picks[i],
              sources[i]);
      const Dims& shape = node.shape(static_cast<int>(sources[i]));
      sizes[i] = shape[normalize_axis(picks[i], shape.size())];
    }
    set_sizes(node, std::move(sizes), scalar);
  }
  void run(const Args& args) const {
    auto* sizes = args.out<int64_t>(0);
    for (size_t i = 0; i < picks.size(); ++i) {
      sizes[i] = sources[i] < 0 ? picks[i] : args.input(static_cast<int>(sources[i])).shape()[picks[i]];
    }
  }
};

constexpr unsigned kSizeTraits = kReadsShapeOnly | kMovesData;

}  // namespace

SARDONYX_OP(onnx, Shape, ShapeOf, .traits = kSizeTraits);
SARDONYX_OP(onnx, Size, Size, .traits = kSizeTraits);
SARDONYX_OP(sardonyx, Sizes, Sizes, .inputs = {1, kVariadic}, .traits = kSizeTraits);

}  // namespace sardonyx
