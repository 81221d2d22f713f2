// Moves a set of rows (graph/rows/row_sets.h) together, and apart again. The rows are the first two axes:
// sequences and tokens, or with `tokens_first` the other way round. Packed, those are `1 x rows`. For the set
// of all rows, both operators hand their input on as it is.

#include <cstring>

#include "graph/op.h"

namespace sardonyx {
namespace {

struct Packing {
  bool tokens_first;

  explicit Packing(const Attributes& attributes) : tokens_first(attributes.flag("tokens_first")) {}

  /// Sets the output's shape but for its rows, and returns the set.
  static Tensor infer_rest(Inference& node) {
    node.require_type(0, kNumbers + kBools);
    node.require_type(1, kBools);
    Dims shape = node.shape(0);
    require(shape.size() >= 2, "rows need two axes, but the shape is {}", shape);
    shape[0] = shape[1] = Dim::unknown();
    node.set_shape(0, std::move(shape));
    node.shape(1, 2);
    return node.value(1);
  }

  static int64_t count_of(const Tensor& rows) {
    return std::count(rows.data<bool>(), rows.data<bool>() + rows.size(), true);
  }

  /// The sizes of the first two axes when no row is left out.
  Shape grid_of(const Tensor& rows) const {
    return {rows.shape()[tokens_first ? 1 : 0], rows.shape()[tokens_first ? 0 : 1]};
  }

  /// Calls `visit(i, j, is_in_set)` in the order of those axes.
  void for_each_row(const Tensor& rows, FunctionRef<void(int64_t, int64_t, bool)> visit) const {
    const Shape grid = grid_of(rows);
    const bool* flags = rows.data<bool>();
    for (int64_t i = 0; i < grid[0]; ++i) {
      for (int64_t j = 0; j < grid[1]; ++j)
        visit(i, j, flags[tokens_first ? j * grid[0] + i : i * grid[1] + j]);
    }
  }

  /// For each row of the output, that of the input, or -1 for zeros.
  using Sources = std::vector<int64_t>;

  void run(const Sources& sources, const Args& args) const {
    if (args.input(1).size() == 0) return args.set_output(0, args.input_value(0));
    const size_t bytes = args.output(0).byte_size() / sources.size();
    const auto* from = static_cast<const std::byte*>(args.input(0).raw_data());
    auto* to = static_cast<std::byte*>(args.output(0).raw_data());
    args.workspace().parallel_ranges(std::ssize(sources), static_cast<int64_t>(bytes / 8),
                                     [&](int64_t begin, int64_t end) {
                                       for (int64_t row = begin; row < end; ++row) {
                                         if (sources[row] < 0) {
                                           std::memset(to + row * bytes, 0, bytes);
                                         } else {
                                           std::memcpy(to + row * bytes, from + sources[row] * bytes, bytes);
                                         }
                                       }
                                     });
  }
};

/// Either axis of the input may be broadcast.
struct PackRows : Packing {
  using Packing::Packing;

  void infer(Inference& node) const {
    const Tensor rows = infer_rest(node);
    Dims shape = node.shape(0);
    if (rows.size() > 0) {
      const Dims grid = to_dims(grid_of(rows));
      require(may_be_equal(broadcast({shape[0], shape[1]}, grid), grid),
              "the shape {} does not suit rows of {}", shape, grid);
      shape[0] = 1;
      shape[1] = count_of(rows);
    }
    node.set_shape(0, std::move(shape));
  }

  Sources bind(const Args& args) const {
    const Shape& shape = args.input(0).shape();
    Sources sources;
    for_each_row(args.input(1), [&](int64_t i, int64_t j, bool is_in_set) {
      if (is_in_set) sources.push_back(i % shape[0] * shape[1] + j % shape[1]);
    });
    return sources;
  }
};

/// The other rows are zeros.
struct UnpackRows : Packing {
  using Packing::Packing;

  void infer(Inference& node) const {
    const Tensor rows = infer_rest(node);
    Dims shape = node.shape(0);
    if (rows.size() > 0) {
      unify(shape[0] * shape[1], count_of(rows), "the numbers of packed rows and of those in the set");
      std::ranges::copy(grid_of(rows), shape.begin());
    }
    node.set_shape(0, std::move(shape));
  }

  Sources bind(const Args& args) const {
    Sources sources;
    int64_t next = 0;
    for_each_row(args.input(1),
                 [&](int64_t, int64_t, bool is_in_set) { sources.push_back(is_in_set ? next++ : -1); });
    return sources;
  }
};

}  // namespace

SARDONYX_OP(sardonyx, PackRows, PackRows, .inputs = {2, 2}, .traits = kMayForward);
SARDONYX_OP(sardonyx, UnpackRows, UnpackRows, .inputs = {2, 2}, .traits = kMayForward);

}  // namespace sardonyx
