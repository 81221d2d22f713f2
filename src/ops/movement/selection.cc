// Operators whose output size depends on the values of the elements.

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>

#include "base/memory_cap.h"
#include "base/stop_checks.h"
#include "graph/op.h"
#include "ops/movement/copies.h"

namespace sardonyx {
namespace {

std::optional<int64_t> optional_axis(const Attributes& attributes) {
  return attributes.has("axis") ? std::optional(attributes.integer("axis")) : std::nullopt;
}

/// Without an axis, a selection is from the flattened tensor.
AxisView view_of(const Tensor& x, std::optional<int64_t> axis) {
  return axis ? view_around(x.shape(), *axis) : AxisView{1, x.size(), 1};
}

void set_selected_shape(Inference& node, std::optional<int64_t> axis) {
  Dims shape = axis ? node.shape(0) : Dims(1);
  shape[normalize_axis(axis.value_or(0), shape.size())] = Dim::unknown();
  node.set_shape(0, std::move(shape));
}

void output_selection(const Args& args, std::optional<int64_t> axis, std::span<const int64_t> rows) {
  const Tensor& x = args.input(0);
  Shape shape = axis ? x.shape() : Shape(1);
  shape[normalize_axis(axis.value_or(0), shape.size())] = std::ssize(rows);
  pick_along(x, view_of(x, axis), rows, args.allocate(0, x.type(), shape), args.workspace());
}

bool is_complex(ElementType type) {
  return type == ElementType::kComplex64 || type == ElementType::kComplex128;
}

/// Complex numbers as pairs of reals; any other tensor as it is.
Tensor as_reals(const Tensor& x) {
  if (!is_complex(x.type())) return x;
  const ElementType part = x.type() == ElementType::kComplex64 ? ElementType::kFloat : ElementType::kDouble;
  return Tensor::borrow(part, {2 * x.size()}, x.raw_data());
}

/// The positions of the elements that are not zero, false or empty, in scratch memory.
std::span<int64_t> nonzero_positions(const Tensor& x, Workspace& workspace) {
  const Tensor reals = as_reals(x);
  auto* positions = workspace.scratch<int64_t>(reals.size());
  int64_t* end = positions;
  dispatch(kNumbers + kBools + kStrings, reals.type(), [&]<class T>() {
    const std::span<const T> values = reals.values<T>();
    int64_t* next = positions;
    for (size_t i = 0; i < values.size(); ++i) {
      *next = static_cast<int64_t>(i);
      next += values[i] != T{} ? 1 : 0;
    }
    end = next;
  });
  if (is_complex(x.type())) {
    std::for_each(positions, end, [](int64_t& position) { position /= 2; });
    end = std::unique(positions, end);
  }
  return {positions, end};
}

struct Compress {
  std::optional<int64_t> axis;
  explicit Compress(const Attributes& attributes) : axis(optional_axis(attributes)) {}

  void infer(Inference& node) const {
    node.require_type(1, kBools);
    set_selected_shape(node, axis);
    node.shape(1, 1);
  }
  void run(const Args& args) const {
    const std::span<int64_t> rows = nonzero_positions(args.input(1), args.workspace());
    const int64_t length = view_of(args.input(0), axis).length;
    if (!rows.empty() && rows.back() >= length) {
      fail("the condition selects position {} of an axis of size {}", rows.back(), length);
    }
    output_selection(args, axis, rows);
  }
};

struct NonZero {
  void infer(Inference& node) const {
    node.output(0) = Type::tensor(ElementType::kInt64, Dims(2));
    node.set_shape(0, {node.rank(0), Dim::unknown()});
  }
  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const std::span<int64_t> positions = nonzero_positions(x, args.workspace());
    const int64_t count = std::ssize(positions);
    auto* y = args.allocate(0, ElementType::kInt64, {x.rank(), count}).data<int64_t>();
    if (x.rank() == 0) return;
    for (int axis = x.rank() - 1; axis > 0; --axis) {
      // Positions rise, so a division is needed only on entering another row.
      const int64_t size = x.shape()[axis];
      int64_t row = 0;
      for (int64_t i = 0; i < count; ++i) {
        if (positions[i] - row * size >= size) row = positions[i] / size;
        y[axis * count + i] = positions[i] - row * size;
        positions[i] = row;
      }
    }
    std::ranges::copy(positions, y);
  }
};

/// The groups of equal items among `count`.
struct Groups {
  /// The earliest item of each group.
  std::vector<int64_t> firsts;
  /// The group of each item.
  std::vector<int64_t> labels;

  /// They are numbered in the order of their first items or, if `sorted`, of `compare`.
  Groups(int64_t count, bool sorted, FunctionRef<uint64_t(int64_t)> hash,
         FunctionRef<std::strong_ordering(int64_t, int64_t)> compare, StopChecks& checks)
      : labels(count) {
    // Open addressing, at most half full. Only the distinct items then need a sort.
    const int bits = std::bit_width(static_cast<uint64_t>(count)) + 1;
    std::vector<int64_t> slots(size_t{1} << bits, -1);
    const auto counted = checks.counting(compare, 20);
    for (int64_t i = 0; i < count; ++i) {
      checks.count(50);
      size_t slot = hash(i) * kHashFactor >> (64 - bits);
      while (slots[slot] >= 0 && std::is_neq(counted(firsts[slots[slot]], i)))
        slot = (slot + 1) & (slots.size() - 1);
      if (slots[slot] < 0) {
        slots[slot] = std::ssize(firsts);
        firsts.push_back(i);
      }
      labels[i] = slots[slot];
    }
    if (!sorted) return;
    std::vector<int64_t> order = sorted_positions(
        std::ssize(firsts), [&](int64_t a, int64_t b) { return std::is_lt(counted(firsts[a], firsts[b])); });
    std::vector<int64_t>& ranks = slots;
    for (int64_t rank = 0; rank < std::ssize(order); ++rank) {
      ranks[order[rank]] = rank;
      order[rank] = firsts[order[rank]];
    }
    for (int64_t& label : labels) label = ranks[label];
    firsts = std::move(order);
  }

  static constexpr uint64_t kHashFactor = 0x9E3779B97F4A7C15;
};

/// Numbers that compare as the elements do, with all NaNs equal and last. A complex element has two.
std::vector<uint64_t> sort_keys(const Tensor& x, StopChecks& checks) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const Tensor reals = as_reals(x);
  std::vector<uint64_t> keys(reals.size());
  if (x.type() == ElementType::kString) {
    const auto* words = x.data<std::string>();
    const auto hash = [&](int64_t i) {
      checks.count(std::ssize(words[i]));
      return std::hash<std::string>()(words[i]);
    };
    const Groups groups(
        x.size(), true, hash, [&](int64_t a, int64_t b) { return words[a] <=> words[b]; }, checks);
    std::ranges::copy(groups.labels, keys.begin());
  } else if (is_float(reals.type())) {
    std::ranges::transform(to_doubles(reals), keys.begin(), [](double value) {
      const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
      return std::isnan(value) ? ~uint64_t{0} : value < 0 ? ~bits : bits | kSign;
    });
  } else {
    const uint64_t flip = x.type() == ElementType::kUint64 ? 0 : kSign;
    std::ranges::transform(to_ints(x), keys.begin(),
                           [&](int64_t value) { return static_cast<uint64_t>(value) ^ flip; });
  }
  return keys;
}

struct Unique {
  std::optional<int64_t> axis;
  bool sorted;
  explicit Unique(const Attributes& attributes)
      : axis(optional_axis(attributes)), sorted(attributes.flag("sorted", true)) {}

  void infer(Inference& node) const {
    for (int i = 1; i < 4; ++i) node.output(i) = Type::tensor(ElementType::kInt64, Dims(1));
    set_selected_shape(node, axis);
  }

  void run(const Args& args) const {
    const Tensor& x = args.input(0);
    const AxisView view = view_of(x, axis);
    StopChecks checks(args.workspace());
    require_room(
        8.0 * static_cast<double>((x.type() == ElementType::kString ? 9 : 2) * x.size() + 9 * view.length));
    const std::vector<uint64_t> keys = sort_keys(x, checks);
    const int64_t width = view.inner * (is_complex(x.type()) ? 2 : 1);
    const auto run_of = [&](int64_t block, int64_t slice) {
      return keys.data() + (block * view.length + slice) * width;
    };
    const int64_t blocks = width > 0 ? view.outer : 0;
    const auto hash = [&](int64_t slice) {
      uint64_t mixed = 0;
      for (int64_t block = 0; block < blocks; ++block) {
        checks.count(5 * width);
        for (const uint64_t key : std::span(run_of(block, slice), width))
          mixed = std::rotl((mixed ^ key ^ key >> 32) * Groups::kHashFactor, 29);
      }
      return mixed;
    };
    const auto compare = [&](int64_t a, int64_t b) {
      for (int64_t block = 0; block < blocks; ++block) {
        checks.count(10 + width);
        const uint64_t* left = run_of(block, a);
        const auto [l, r] = std::mismatch(left, left + width, run_of(block, b));
        if (l != left + width) return *l <=> *r;
      }
      return std::strong_ordering::equal;
    };
    const auto [firsts, inverse] = Groups(view.length, sorted, hash, compare, checks);
    std::vector<int64_t> counts(firsts.size());
    for (const int64_t label : inverse) ++counts[label];

    output_selection(args, axis, firsts);
    const std::vector<int64_t>* lists[] = {&firsts, &inverse, &counts};
    for (int i = 1; i < args.output_count(); ++i) args.set_output(i, ints_tensor(*lists[i - 1]));
  }
};

}  // namespace

SARDONYX_OP(onnx, Compress, Compress, .inputs = {2, 2}, .traits = kMovesData);
SARDONYX_OP(onnx, NonZero, NonZero, .inputs = {1, 1});
SARDONYX_OP(onnx, Unique, Unique, .outputs = {1, 4}, .traits = kMovesData);

}  // namespace sardonyx
