// Operators that write at indices. Updates apply in order, on one thread, since indices may repeat.

#include <algorithm>
#include <cmath>

#include "base/stop_checks.h"
#include "graph/op.h"
#include "kernels/simd/plain_loops.h"
#include "ops/kept_types.h"
#include "ops/movement/indexing.h"
#include "tensor/narrow_floats.h"

namespace sardonyx {
namespace {

/// Of an access that may miss every cache.
constexpr int64_t kScatteredCycles = 50;

enum class Reduction { kNone, kAdd, kMultiply, kMax, kMin, kMean };

Reduction reduction_of(const Attributes& attributes) {
  return attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}, Reduction::kNone);
}

/// Integers wrap around, and a NaN wins.
template <class T>
T reduce(Reduction reduction, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == Reduction::kAdd) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if (reduction == Reduction::kMultiply) {
    const Wide result = static_cast<Wide>(a) * static_cast<Wide>(b);
    return static_cast<T>(result);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (__builtin_isnan(b)) return b;
  }
  return reduction == Reduction::kMax ? std::max(a, b) : std::min(a, b);
}

/// Consecutive updates, `width` for each of the listed rows of the target.
struct Updates {
  const void* from;
  std::span<const int64_t> rows;
  int64_t width;
  void* to;

  template <class T, class Combine>
  void apply(const Combine& combine) const {
    const T* update = static_cast<const T*>(from);
    for (const int64_t row : rows) {
      T* target = static_cast<T*>(to) + row * width;
      for (int64_t i = 0; i < width; ++i) target[i] = combine(target[i], *update++);
    }
  }
};

template <class T>
void reduce_complex(Reduction reduction, const Updates& updates) {
  struct Complex {
    T real;
    T imaginary;
  };
  require(reduction == Reduction::kAdd || reduction == Reduction::kMultiply,
          "complex numbers of {} have no order", kElementTypeOf<T>);
  updates.apply<Complex>([&](const Complex& a, const Complex& b) {
    if (reduction == Reduction::kAdd) return Complex{a.real + b.real, a.imaginary + b.imaginary};
    return Complex{a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
  });
}

void reduce_strings(Reduction reduction, const Updates& updates) {
  require(reduction != Reduction::kMultiply, "elements of type {} cannot be multiplied",
          ElementType::kString);
  updates.apply<std::string>([&](const std::string& a, const std::string& b) {
    return reduction == Reduction::kAdd   ? a + b
           : reduction == Reduction::kMax ? std::max(a, b)
                                          : std::min(a, b);
  });
}

/// Replaces each updated element by the mean of itself and its updates. `read` gives a type in which their
/// sum cannot overflow, and `divide` turns such a sum and a count into an element.
template <class T, class Read, class Divide>
void average(const Updates& updates, const std::vector<int64_t>& by_row, const Read& read,
             const Divide& divide, StopChecks& checks) {
  for (size_t first = 0, end = 0; first < by_row.size(); first = end) {
    const int64_t row = updates.rows[by_row[first]];
    while (end < by_row.size() && updates.rows[by_row[end]] == row) ++end;
    T* target = static_cast<T*>(updates.to) + row * updates.width;
    for (int64_t i = 0; i < updates.width; ++i) {
      checks.count(kScatteredCycles * static_cast<int64_t>(end - first));
      auto sum = read(target[i]);
      for (size_t j = first; j < end; ++j)
        sum += read(static_cast<const T*>(updates.from)[by_row[j] * updates.width + i]);
      target[i] = static_cast<T>(divide(sum, static_cast<int64_t>(end - first + 1)));
    }
  }
}

void scatter_means(ElementType type, const Updates& updates, const Workspace& workspace) {
  StopChecks checks(workspace);
  const std::vector<int64_t> by_row = sorted_positions(
      std::ssize(updates.rows),
      checks.counting([&](int64_t a, int64_t b) { return updates.rows[a] < updates.rows[b]; }));
  if (is_half(type)) {
    return average<uint16_t>(
        updates, by_row, [&](uint16_t bits) -> double { return decode_narrow_float(type, bits); },
        [&](double sum, int64_t count) {
          return encode_narrow_float(type, sum / static_cast<double>(count));
        },
        checks);
  }
  dispatch_kept(kNumbers, type, [&]<class T>() {
    using Sum = std::conditional_t<std::is_integral_v<T>, __int128, long double>;
    const auto divide = [](Sum sum, int64_t count) {
      const bool rounds_down = std::is_integral_v<T> && sum < 0;
      return (rounds_down ? sum - (count - 1) : sum) / count;
    };
    average<T>(updates, by_row, [](T value) -> Sum { return value; }, divide, checks);
  });
}

void reduce_floats(Reduction reduction, const Updates& updates) {
  const auto apply = [&](auto combine) {
    const auto* update = static_cast<const float*>(updates.from);
    for (const int64_t row : updates.rows) {
      float* target = static_cast<float*>(updates.to) + row * updates.width;
      kernels::for_independent<8>(updates.width,
                                  [=](int64_t i) { target[i] = combine(target[i], update[i]); });
      update += updates.width;
    }
  };
  if (reduction == Reduction::kAdd) return apply([](float a, float b) { return a + b; });
  if (reduction == Reduction::kMultiply) return apply([](float a, float b) { return a * b; });
  if (reduction == Reduction::kMax)
    return apply([](float a, float b) { return a < b || std::isnan(b) ? b : a; });
  apply([](float a, float b) { return b < a || std::isnan(b) ? b : a; });
}

void scatter(ElementType type, Reduction reduction, const Updates& updates) {
  if (reduction == Reduction::kNone && updates.width > 4) {
    const size_t bytes = updates.width * size_of(type);
    for (size_t i = 0; i < updates.rows.size(); ++i) {
      copy_elements(type, static_cast<const std::byte*>(updates.from) + i * bytes,
                    static_cast<std::byte*>(updates.to) + updates.rows[i] * bytes, updates.width);
    }
  } else if (reduction == Reduction::kNone) {
    dispatch_width(type,
                   [&]<class T>() { updates.apply<T>([](const T&, const T& update) { return update; }); });
  } else if (type == ElementType::kFloat) {
    reduce_floats(reduction, updates);
  } else if (is_half(type)) {
    updates.apply<uint16_t>([&](uint16_t a, uint16_t b) {
      return encode_narrow_float(
          type, reduce<double>(reduction, decode_narrow_float(type, a), decode_narrow_float(type, b)));
    });
  } else if (type == ElementType::kString) {
    reduce_strings(reduction, updates);
  } else if (type == ElementType::kComplex64) {
    reduce_complex<float>(reduction, updates);
  } else if (type == ElementType::kComplex128) {
    reduce_complex<double>(reduction, updates);
  } else {
    dispatch_kept(kNumbers + kBools, type,
                  [&]<class T>() { updates.apply<T>([&](T a, T b) { return reduce(reduction, a, b); }); });
  }
}

/// Makes the output: input 0, whose memory it may have taken over, with the rows of input `updates` applied.
void write_updates(const BoxCopy& copy, const Args& args, int updates, Reduction reduction,
                   std::span<const int64_t> rows, int64_t width) {
  Tensor& y = args.output(0);
  if (args.input(0).raw_data() != y.raw_data()) copy.run(args);
  // One value may be both the data and the updates.
  const Tensor& given = args.input(updates);
  const Tensor spare = given.raw_data() == y.raw_data() ? given.clone() : Tensor();
  const Tensor& source = spare.size() > 0 ? spare : given;
  if (reduction == Reduction::kMean)
    return scatter_means(y.type(), {source.raw_data(), rows, width, y.raw_data()}, args.workspace());
  args.workspace().serial_ranges(
      std::ssize(rows), kScatteredCycles + 4 * width, [&](int64_t begin, int64_t end) {
        scatter(y.type(), reduction,
                {element_at(source, begin * width), rows.subspan(begin, end - begin), width, y.raw_data()});
      });
}

void require_shape(const Dims& updates, const Dims& wanted) {
  require(may_be_equal(updates, wanted), "the updates must have the shape {}, but have {}", wanted, updates);
}

struct ScatterElements {
  int64_t axis;
  Reduction reduction;
  explicit ScatterElements(const Attributes& attributes)
      : axis(attributes.integer("axis", 0)), reduction(reduction_of(attributes)) {}

  struct Plan {
    BoxCopy copy;
    ElementIndexing indexing;
  };

  void infer(Inference& node) const {
    node.require_same_type(0, 2);
    node.set_shape(0, node.shape(0));
    ElementIndexing::validate(node, axis);
    require_shape(node.shape(2), node.shape(1));
  }
  Plan bind(const Args& args) const {
    return {BoxCopy::of(args.input(0)), {args.input(0).shape(), args.input(1).shape(), axis}};
  }
  void run(const Plan& plan, const Args& args) const {
    const Tensor& indices = args.input(1);
    const std::span positions(args.workspace().scratch<int64_t>(indices.size()), indices.size());
    args.workspace().serial_ranges(indices.size(), 8, [&](int64_t begin, int64_t end) {
      plan.indexing.visit(indices, begin, end, [=](int64_t i, int64_t position) { positions[i] = position; });
    });
    write_updates(plan.copy, args, 2, reduction, positions, 1);
  }
};

struct ScatterND {
  Reduction reduction;
  explicit ScatterND(const Attributes& attributes) : reduction(reduction_of(attributes)) {}

  void infer(Inference& node) const {
    node.require_same_type(0, 2);
    node.set_shape(0, node.shape(0));
    require_shape(node.shape(2), TupleIndexing::shape_of_slices(node, 0));
  }
  BoxCopy bind(const Args& args) const { return BoxCopy::of(args.input(0)); }
  void run(const BoxCopy& copy, const Args& args) const {
    const TupleIndexing slices(args.input(0), args.input(1), 0, args.workspace());
    write_updates(copy, args, 2, reduction, slices.rows, slices.width);
  }
};

struct TensorScatter {
  enum class Mode { kLinear, kCircular };

  int64_t axis;
  Mode mode;
  explicit TensorScatter(const Attributes& attributes)
      : axis(attributes.integer("axis", -2)),
        mode(attributes.choice("mode", {"linear", "circular"}, Mode::kLinear)) {}

  void infer(Inference& node) const {
    node.require_same_type(0, 1);
    Dims shape = node.shape(0);
    node.set_shape(0, shape);
    const int sequence = normalize_axis(axis, shape.size());
    require(sequence != 0, "the sequence axis {} must not be the batch axis", axis);
    const Dims& update = node.shape(1, node.rank(0));
    const Dim capacity = std::exchange(shape[sequence], update[sequence]);
    require_shape(update, shape);
    require(!differ(max(capacity, update[sequence]), capacity), "{} steps do not fit a cache of {}",
            update[sequence], capacity);
    if (!node.has_input(2)) return;
    node.require_type(2, Types<int64_t>{});
    unify(shape[0], node.shape(2, 1)[0], "the batch size and the number of write indices");
  }
  BoxCopy bind(const Args& args) const { return BoxCopy::of(args.input(0)); }
  void run(const BoxCopy& copy, const Args& args) const {
    const auto [outer, steps, inner] = view_around(args.input(1).shape(), axis);
    const int64_t capacity = view_around(args.input(0).shape(), axis).length;
    const int64_t per_item = outer / args.input(0).shape()[0];
    const std::span rows(args.workspace().scratch<int64_t>(outer * steps), outer * steps);
    for (int64_t block = 0; block < outer; ++block) {
      const int64_t start = args.has_input(2) ? args.in<int64_t>(2)[block / per_item] : 0;
      require(mode == Mode::kCircular || (start >= 0 && start <= capacity - steps),
              "{} steps from position {} do not fit a cache of {}", steps, start, capacity);
      for (int64_t step = 0; step < steps; ++step) {
        rows[block * steps + step] = block * capacity + (start % capacity + capacity + step) % capacity;
      }
    }
    write_updates(copy, args, 1, Reduction::kNone, rows, inner);
  }
};

}  // namespace

SARDONYX_OP(onnx, ScatterElements, ScatterElements, .inputs = {3, 3}, .traits = kMovesData,
            .overwritable_input = 0);
SARDONYX_OP(onnx, ScatterND, ScatterND, .inputs = {3, 3}, .traits = kMovesData, .overwritable_input = 0);
SARDONYX_OP(onnx, TensorScatter, TensorScatter, .inputs = {2, 3}, .traits = kMovesData,
            .overwritable_input = 0, .caches = {0, 0, 1});

}  // namespace sardonyx
