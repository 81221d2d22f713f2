// Operators that read at indices.

#include <algorithm>

#include "graph/op.h"
#include "ops/movement/indexing.h"

namespace sardonyx {
namespace {

struct Gather {
  int64_t axis;
  explicit Gather(const Attributes& attributes) : axis(attributes.integer("axis", 0)) {}

  static void pick_content(Inference& node) {
    const std::optional<Dims>& content = node.input(0).content;
    const std::optional<Dims>& indices = node.input(1).content;
    if (!content || !indices) return;
    const int64_t size = std::ssize(*content);
    Dims picked;
    for (const int64_t index : to_numbers(*indices)) {
      if (index < -size || index >= size) return;
      picked.push_back((*content)[index < 0 ? index + size : index]);
    }
    node.output(0).content = std::move(picked);
  }

  void infer(Inference& node) const {
    node.require_type(1, kIndices);
    Dims shape = node.shape(0);
    const Dims& indices = node.shape(1);
    shape.insert(shape.erase(shape.begin() + normalize_axis(axis, shape.size())), indices.begin(),
                 indices.end());
    node.set_shape(0, std::move(shape));
    pick_content(node);
  }
  AxisView bind(const Args& args) const { return view_around(args.input(0).shape(), axis); }
  void run(const AxisView& view, const Args& args) const {
    const Tensor& indices = args.input(1);
    const std::span rows(args.workspace().scratch<int64_t>(indices.size()), indices.size());
    read_indices(indices, {&view.length, 1}, rows);
    pick_along(args.input(0), view, rows, args.output(0), args.workspace());
  }
};

struct GatherElements {
  int64_t axis;
  explicit GatherElements(const Attributes& attributes) : axis(attributes.integer("axis", 0)) {}

  void infer(Inference& node) const {
    node.set_shape(0, node.shape(1));
    ElementIndexing::validate(node, axis);
  }
  ElementIndexing bind(const Args& args) const {
    return {args.input(0).shape(), args.input(1).shape(), axis};
  }
  void run(const ElementIndexing& indexing, const Args& args) const {
    Tensor& y = args.output(0);
    args.workspace().parallel_ranges(y.size(), 4, [&](int64_t begin, int64_t end) {
      dispatch_width(y.type(), [&]<class T>() {
        const auto* from = static_cast<const T*>(args.input(0).raw_data());
        auto* to = static_cast<T*>(y.raw_data());
        indexing.visit(args.input(1), begin, end,
                       [=](int64_t i, int64_t position) { to[i] = from[position]; });
      });
    });
  }
};

struct GatherND {
  int64_t batch_axes;
  explicit GatherND(const Attributes& attributes) : batch_axes(attributes.integer("batch_dims", 0)) {}

  void infer(Inference& node) const { node.set_shape(0, TupleIndexing::shape_of_slices(node, batch_axes)); }
  void run(const Args& args) const {
    const Tensor& data = args.input(0);
    const TupleIndexing slices(data, args.input(1), batch_axes, args.workspace());
    pick_along(data, {1, data.size() / slices.width, slices.width}, slices.rows, args.output(0),
               args.workspace());
  }
};

/// What a product with a one-hot encoding comes to. Input 0 has a row for each key from `first` on, and one
/// more for all other keys. If `wraps`, keys below `first` count from the end, as they do in OneHot.
struct RowLookup {
  int64_t first;
  bool wraps;
  explicit RowLookup(const Attributes& attributes)
      : first(attributes.integer("first", 0)), wraps(attributes.flag("wraps")) {}

  void infer(Inference& node) const {
    node.require_type(1, kIndices);
    const Dims& table = node.shape(0, 2);
    require(table[0] != 0, "a table of shape {} has no row for keys out of range", table);
    Dims shape = node.shape(1);
    shape.push_back(table[1]);
    node.set_shape(0, std::move(shape));
  }
  void run(const Args& args) const {
    const Tensor& table = args.input(0);
    const Tensor& keys = args.input(1);
    const auto depth = static_cast<uint64_t>(table.shape()[0] - 1);
    const std::span rows(args.workspace().scratch<int64_t>(keys.size()), keys.size());
    dispatch(kIndices, keys.type(), [&]<class T>() {
      std::ranges::transform(keys.values<T>(), rows.begin(), [&](int64_t key) {
        const uint64_t row = static_cast<uint64_t>(key) - first + (wraps && key < first ? depth : 0);
        return static_cast<int64_t>(std::min(row, depth));
      });
    });
    pick_along(table, {1, table.shape()[0], table.shape()[1]}, rows, args.output(0), args.workspace());
  }
};

}  // namespace

SARDONYX_OP(onnx, Gather, Gather, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(onnx, GatherElements, GatherElements, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(onnx, GatherND, GatherND, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(sardonyx, RowLookup, RowLookup, .inputs = {2, 2}, .traits = kMovesData);

}  // namespace sardonyx
