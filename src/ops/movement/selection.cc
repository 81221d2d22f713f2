// Operators whose output size depends on the values of the elements.

#include <algorithm>
#include <bit>
#include <cmath>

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

/// Numbers that compare as the elements do, with all NaNs equal and last. A complex element has two.
std::vector<uint64_t> sort_keys(const Tensor& x, StopChecks& checks) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const Tensor reals = as_reals(x);
  std::vector<uint64_t> keys(reals.size());
  if (x.type() == ElementType::kString) {
    const auto* words = x.data<std::string>();
    const auto order = sorted_positions(
        x.size(), checks.counting([&](int64_t a, int64_t b) { return words[a] < words[b]; }));
    for (size_t i = 1; i < order.size(); ++i) {
      keys[order[i]] = keys[order[i - 1]] + (words[order[i]] != words[order[i - 1]] ? 1 : 0);
    }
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
    require_room(8.0 * static_cast<double>(2 * x.size() + 5 * view.length));
    const std::vector<uint64_t> keys = sort_keys(x, checks);
    const int64_t width = view.inner * (is_complex(x.type()) ? 2 : 1);
    const auto less = [&](int64_t a, int64_t b) {
      for (int64_t block = 0; block < view.outer && width > 0; ++block) {
        checks.count(10 + width);
        const uint64_t* left = keys.data() + (block * view.length + a) * width;
        const auto [l, r] = std::mismatch(left, left + width, left + (b - a) * width);
        if (l != left + width) return *l < *r;
      }
      return false;
    };
    const std::vector<int64_t> order = sorted_positions(view.length, less);

    // Each slice is first labelled with the earliest one that equals it, and then with that one's number.
    std::vector<int64_t> firsts;
    std::vector<int64_t> inverse(view.length);
    for (const int64_t position : order) {
      if (firsts.empty() || less(firsts.back(), position)) firsts.push_back(position);
      inverse[position] = firsts.back();
    }
    if (!sorted) {
      firsts.clear();
      for (int64_t i = 0; i < view.length; ++i) {
        if (inverse[i] == i) firsts.push_back(i);
      }
    }
    std::vector<int64_t> numbers(view.length);
    for (int64_t i = 0; i < std::ssize(firsts); ++i) numbers[firsts[i]] = i;
    std::vector<int64_t> counts(firsts.size());
    for (int64_t& label : inverse) {
      label = numbers[label];
      ++counts[label];
    }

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
