// Operators that cut tensors apart and join them.

#include <algorithm>

#include "graph/op.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

/// The positions that a slice takes along one axis.
struct Stretch {
  Dim first;
  Dim count;
};

/// Beyond any size, yet safe to add to one.
constexpr int64_t kFar = int64_t{1} << 60;

Dim within_reach(const Dim& index) {
  return index.is_number() ? std::clamp(index.number(), -kFar, kFar) : index;
}

// Each bound is limited only on the side where that changes the count, which keeps symbolic counts simple.

Stretch forward_stretch(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  const Dim stop = end.is_nonnegative() ? min(end, size) : size + end;
  if (start == -kFar) return forward_stretch(size, 0, end, step);
  if (start.is_nonnegative()) return {start, ceil_div(max(stop - start, 0), step)};
  return {max(size + start, 0), ceil_div(max(min(stop - (size + start), stop), 0), step)};
}

Stretch backward_stretch(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  const Dim last = size - 1;
  const Dim first = start == -1 ? last : min(start.is_nonnegative() ? start : max(size + start, 0), last);
  const Dim stop = end.is_nonnegative() ? end : end == -kFar ? Dim(-1) : max(size + end, -1);
  return {first, ceil_div(max(first - stop, 0), -step)};
}

Stretch stretch_of(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  require(step != 0, "the slice from {} to {} has a step of 0", start, end);
  const auto has_known_sign = [](const Dim& index) { return index.is_number() || index.is_nonnegative(); };
  if (!step.is_number() || !has_known_sign(start) || !has_known_sign(end)) return {};
  const auto stretch = step.number() > 0 ? forward_stretch : backward_stretch;
  return stretch(size, within_reach(start), within_reach(end), within_reach(step).number());
}

/// Some exporters write "to the end" as 1e9 or 2^31-1. No axis is that long if the tensor could then not
/// exist.
Dim effective_end(const Dim& end, const Dims& shape, const Dim& size) {
  constexpr double kImpossibleCount = 0x1p46;
  if (size.is_number() || !end.is_number()) return end;
  auto count = static_cast<double>(end.number());
  for (const Dim& other : shape) count *= other.is_number() ? static_cast<double>(other.number()) : 1;
  return count >= kImpossibleCount ? kFar : end;
}

/// Gives output `i` the known elements of input 0 that it takes.
void slice_content(Inference& node, int i, const Stretch& stretch, const Dim& step) {
  const std::optional<Dims>& content = node.input(0).content;
  if (!content || !stretch.first.is_number() || !stretch.count.is_number()) return;
  Dims taken(stretch.count.number());
  for (int64_t j = 0; j < std::ssize(taken); ++j) {
    const int64_t position = stretch.first.number() + j * step.number();
    if (position < 0 || position >= std::ssize(*content)) return;
    taken[j] = (*content)[position];
  }
  node.output(i).content = std::move(taken);
}

struct Slice : CopiesBox {
  void infer(Inference& node) const {
    for (int i = 1; i < node.input_count(); ++i) {
      if (node.has_input(i)) node.require_type(i, kIndices);
    }
    Dims shape = node.shape(0);
    node.set_shape(0, Dims(shape.size()));
    const Dims starts = node.dims(1);
    const Dims ends = node.dims(2);
    const Shape axes = node.has_input(3) ? node.ints(3) : numbers_below(starts.size());
    const Dims steps = node.has_input(4) ? node.dims(4) : Dims(starts.size(), 1);
    require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
            "the starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);
    axis_mask(axes, shape.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      Dim& size = shape[normalize_axis(axes[i], shape.size())];
      const Stretch stretch =
          stretch_of(size, starts[i], effective_end(ends[i], node.shape(0), size), steps[i]);
      size = stretch.count;
      slice_content(node, 0, stretch, steps[i]);
    }
    node.set_shape(0, std::move(shape));
  }

  BoxCopy bind(const Args& args) const {
    const Tensor& x = args.input(0);
    const Shape starts = to_ints(args.input(1));
    const Shape ends = to_ints(args.input(2));
    const Shape axes = args.has_input(3) ? to_ints(args.input(3)) : numbers_below(starts.size());
    const Shape steps = args.has_input(4) ? to_ints(args.input(4)) : Shape(starts.size(), 1);
    BoxPlace from{strides_of(x.shape())};
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = normalize_axis(axes[i], x.rank());
      const Stretch stretch = stretch_of(x.shape()[axis], starts[i], ends[i], steps[i]);
      from.offset += stretch.first.number() * from.strides[axis];
      if (stretch.count != 1) from.strides[axis] *= steps[i];
    }
    return {x.type(), args.output(0).shape(), from};
  }
};

/// Plans the copies between a whole and the parts that lie side by side in it.
class PartWalk {
 public:
  PartWalk(const Tensor& whole, int64_t axis) : view_(view_around(whole.shape(), axis)) {
    in_whole_.strides = {view_.length * view_.inner, 1};
  }

  BoxCopy next(const Tensor& part, bool into_whole) {
    const int64_t width = part.size() / view_.outer;
    const BoxPlace alone{{width, 1}};
    BoxCopy copy(part.type(), {view_.outer, width}, into_whole ? alone : in_whole_,
                 into_whole ? in_whole_ : alone);
    in_whole_.offset += width;
    return copy;
  }

 private:
  AxisView view_;
  BoxPlace in_whole_;
};

struct Split {
  int64_t axis;
  int64_t declared_parts;
  explicit Split(const Attributes& attributes)
      : axis(attributes.integer("axis", 0)), declared_parts(attributes.integer("num_outputs", -1)) {}

  Dims part_sizes(Inference& node, const Dim& whole) const {
    const int parts = node.output_count();
    if (node.has_input(1) && product(node.shape(1)) != 0) {
      node.require_type(1, kIndices);
      return node.dims(1);
    }
    require(declared_parts < 0 || declared_parts == parts, "num_outputs is {}, but the node has {} outputs",
            declared_parts, parts);
    require(declared_parts >= 0 || !differ(floor_div(whole, parts) * parts, whole),
            "an axis of size {} does not split into {} equal parts", whole, parts);
    Dims sizes(parts, ceil_div(whole, parts));
    if (declared_parts >= 0) sizes.back() = whole - sizes.front() * (parts - 1);
    return sizes;
  }

  void infer(Inference& node) const {
    Dims shape = node.shape(0);
    Dim& size = shape[normalize_axis(axis, shape.size())];
    const Dim whole = std::exchange(size, Dim::unknown());
    for (int i = 0; i < node.output_count(); ++i) node.set_shape(i, shape);
    const Dims sizes = part_sizes(node, whole);
    require(std::ssize(sizes) == node.output_count(), "the sizes {} do not suit {} outputs", sizes,
            node.output_count());
    const Dim sum = std::accumulate(sizes.begin(), sizes.end(), Dim(0));
    require(!differ(sum, whole) && std::ranges::none_of(sizes, &Dim::is_negative),
            "an axis of size {} does not split into {}", whole, sizes);
    Dim first = 0;
    for (int i = 0; i < node.output_count(); ++i) {
      size = sizes[i];
      node.set_shape(i, shape);
      if (sum.is_number()) slice_content(node, i, {first, size}, 1);
      first = first + size;
    }
  }

  std::vector<BoxCopy> bind(const Args& args) const {
    PartWalk walk(args.input(0), axis);
    return transformed(args.output_cells(), [&](Cell* part) { return walk.next(part->tensor(), false); });
  }
  void run(const std::vector<BoxCopy>& copies, const Args& args) const {
    for (int i = 0; i < args.output_count(); ++i) {
      if (args.wants_output(i)) copies[i].run(args, 0, i);
    }
  }
};

struct Concat {
  int64_t axis;
  explicit Concat(const Attributes& attributes) : axis(attributes.integer("axis")) {}

  static void join_content(Inference& node) {
    Dims content;
    bool any_known = false;
    for (int i = 0; i < node.input_count(); ++i) {
      const Type& part = node.input(i);
      any_known = any_known || part.content;
      if (part.content) {
        content.insert(content.end(), part.content->begin(), part.content->end());
      } else {
        content.resize(content.size() + node.shape(i)[0].number());
      }
    }
    if (any_known) node.output(0).content = std::move(content);
  }

  /// Whether a part is sure to have the result's other sizes. One that adds nothing to the joined axis need
  /// not, since tf2onnx writes "no detections" as [0, 0, 0]. What is appended to a decoder's cache must have
  /// them even then, unless all its sizes are 0: that is how the cache shares symbols with the queries.
  static bool must_fit(const Dims& part, int joined, bool is_last) {
    const auto is_positive = [](const Dim& size) { return (size - 1).is_nonnegative(); };
    const bool extends_cache = is_last && part.size() >= 4 && joined >= std::ssize(part) - 2;
    return extends_cache ? std::ranges::any_of(part, is_positive) : is_positive(part[joined]);
  }

  /// The other sizes where no part is sure to have them: at load those that all share, in a run the largest.
  static Dims sizes_among(const std::vector<Dims>& parts, bool all_are_empty) {
    Dims shape = parts[0];
    for (const Dims& part : parts) {
      for (size_t j = 0; j < shape.size(); ++j) {
        if (shape[j] != part[j]) shape[j] = all_are_empty ? max(shape[j], part[j]) : Dim::unknown();
      }
    }
    return shape;
  }

  void infer(Inference& node) const {
    int rank = -1;
    for (int i = 0; i < node.input_count(); ++i) {
      node.require_same_type(0, i);
      const int own = node.input(i).rank();
      require(own < 0 || rank < 0 || own == rank, "inputs of ranks {} and {} cannot be joined", rank, own);
      rank = std::max(rank, own);
    }
    if (rank < 0) throw NotKnown{};
    const int joined = normalize_axis(axis, rank);
    Dims shape(rank);
    Dim length = 0;
    std::vector<Dims> loose_parts;
    for (int i = 0; i < node.input_count(); ++i) {
      Dims part = node.input(i).shape.value_or(Dims(rank));
      length = length + part[joined];
      if (!must_fit(part, joined, i == node.input_count() - 1)) {
        loose_parts.push_back(std::move(part));
        continue;
      }
      // The later part's symbol wins, which for a cache is that of the rest of the graph.
      for (int j = 0; j < rank; ++j) {
        if (j != joined) shape[j] = unify(part[j], shape[j], "the sizes of an axis that is not joined");
      }
    }
    if (std::ssize(loose_parts) == node.input_count()) shape = sizes_among(loose_parts, length == 0);
    shape[joined] = length;
    node.set_shape(0, std::move(shape));
    if (node.output(0).can_track_content()) join_content(node);
  }

  std::vector<BoxCopy> bind(const Args& args) const {
    PartWalk walk(args.output(0), axis);
    return transformed(args.input_cells(), [&](Cell* part) { return walk.next(part->tensor(), true); });
  }
  void run(const std::vector<BoxCopy>& copies, const Args& args) const {
    for (int i = 0; i < args.input_count(); ++i) copies[i].run(args, i);
  }
};

}  // namespace

SARDONYX_OP(onnx, Slice, Slice, .inputs = {3, 5}, .traits = kMovesData);
SARDONYX_OP(onnx, Split, Split, .inputs = {1, 2}, .outputs = {1, kVariadic}, .traits = kMovesData);
SARDONYX_OP(onnx, Concat, Concat, .inputs = {1, kVariadic}, .traits = kMovesData);

}  // namespace sardonyx
