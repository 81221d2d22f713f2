#pragma once

// Elementwise operators as rows of a table. A row holds the formula for one element, from which the loops
// for each type are made, and names the vector kernel that takes over for float.

#include <algorithm>
#include <cstring>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

#include "graph/attributes.h"
#include "graph/inference.h"
#include "kernels/simd/plain_loops.h"
#include "ops/elementwise/broadcast.h"
#include "ops/kept_types.h"

namespace sardonyx::elementwise {

using kernels::Coefficients;
using kernels::ElementLoop;
using kernels::float_loop;
using kernels::FloatFunction;
using kernels::Stretch;

/// Compilers vectorise loops over bytes, and not over bools.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// Arithmetic in this type wraps, where that of `T` could overflow.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

/// Rounds towards zero. NaN becomes 0; what is out of range saturates in int32 and the types of 64 bits, and
/// wraps in the others, as it does in NumPy.
template <class To, class From>
To truncated(From x) {
  using Wide = std::conditional_t<std::is_same_v<To, uint32_t> || sizeof(To) == 8, int64_t, int32_t>;
  constexpr auto kLimit = -static_cast<From>(std::numeric_limits<Wide>::min());
  if (x < kLimit && x >= -kLimit) [[likely]] {
    return static_cast<To>(static_cast<Wide>(x));
  }
  if (std::is_same_v<To, uint64_t> && x > 0 && x < 2 * kLimit) return static_cast<To>(x);
  using Limits = std::numeric_limits<std::conditional_t<sizeof(To) == 8, To, Wide>>;
  return static_cast<To>(x > 0 ? Limits::max() : x < 0 ? Limits::min() : 0);
}

/// Roughly the cycles that a formula takes for 8 elements. The compiler can vectorise all but a heavy one.
enum class Weight { kLight = 6, kMedium = 40, kHeavy = 200 };

/// `out[i] = element(i)`, where `element` may read `out[i]`.
template <Weight kWeight, class Out, class Element>
[[gnu::always_inline]] inline void generate(Out* out, int64_t count, const Element& element) {
  if constexpr (kWeight == Weight::kHeavy) {
    for (int64_t i = 0; i < count; ++i) out[i] = element(i);
  } else {
    kernels::for_independent(count, [out, element](int64_t i) { out[i] = element(i); });
  }
}

/// The loop for a formula of `(T)`, `(T, Coefficients)` or `(T, Second)`, as `kArity` and its parameters say.
template <int kArity, Weight kWeight, class Element, class T, class Second = T>
void plain_loop(const Stretch& stretch) {
  const auto* a = static_cast<const Stored<T>*>(stretch.in[0].data);
  [[maybe_unused]] const auto* b = static_cast<const Stored<Second>*>(stretch.in[1].data);
  [[maybe_unused]] const Coefficients c = stretch.coefficients;
  const auto element = [=](int64_t i) {
    if constexpr (kArity == 2) {
      return Element{}(a[i], b[i]);
    } else if constexpr (std::is_invocable_v<Element, Stored<T>>) {
      return Element{}(a[i]);
    } else {
      return Element{}(a[i], c);
    }
  };
  // A comparison gives bools. Any other result returns to the type of the first operand.
  using Out = std::conditional_t<std::is_same_v<decltype(element(0)), bool>, uint8_t, Stored<T>>;
  generate<kWeight>(static_cast<Out*>(stretch.out), stretch.count,
                    [=](int64_t i) { return static_cast<Out>(element(i)); });
}

struct Loops {
  int arity;
  /// Cycles for 8 elements.
  int cost;
  void (*require_type)(const Inference&);
  ElementLoop (*find)(ElementType);
};

template <class List>
void require_first_type(const Inference& node) {
  node.require_type(0, List{});
}

/// Elements of type `T` are computed as `As<T>`.
template <int kArity, Weight kWeight, template <class> class As = std::type_identity_t, class List,
          class Element>
constexpr Loops loops(List /*types*/, Element /*element*/) {
  return {kArity, static_cast<int>(kWeight), require_first_type<List>, [](ElementType type) {
            ElementLoop loop = nullptr;
            dispatch_kept(List{}, type,
                          [&]<class T>() { loop = plain_loop<kArity, kWeight, Element, As<T>>; });
            return loop;
          }};
}

/// The elements of a result at load, from those of its operands, which may be symbolic or unknown.
using ContentRule = Dim (*)(const Dim& a, const Dim& b);

struct Function {
  struct Vectorized {
    ElementLoop (*find)();
    /// Cycles for 8 elements.
    int cost = 2;
  };
  /// An attribute and its default; without a name, a constant.
  struct Coefficient {
    std::string_view name = {};
    float fallback = 0;
  };

  std::string_view name;
  Loops loops;
  std::optional<Vectorized> vectorized = {};
  ContentRule content = nullptr;
  Coefficient alpha = {};
  Coefficient beta = {};
  bool gives_bool = false;
};

// A reduced build names, between commas, the operators of the including source that it leaves out.
#ifndef SARDONYX_DROPPED_OPS
#define SARDONYX_DROPPED_OPS ""
#endif

/// A table without the rows of those operators, so that their loops are never compiled.
template <const auto& kRows>
constexpr auto kKeptRows = [] {
  constexpr auto is_kept = [](const Function& row) {
    constexpr std::string_view kDropped = SARDONYX_DROPPED_OPS;
    return std::ranges::none_of(std::views::split(kDropped, ','), [&](const auto& name) {
      return std::ranges::equal(name, row.name.substr(0, row.name.find(' ')));
    });
  };
  std::array<Function, std::ranges::count_if(kRows, is_kept)> kept{};
  std::ranges::copy_if(kRows, kept.begin(), is_kept);
  return kept;
}();

std::span<const Function> unary_functions();
std::span<const Function> binary_functions();

/// The loop that computes a function on one type.
struct Routine {
  ElementLoop loop;
  Broadcast::Options options;
};

/// A function with the attributes of one node: an operator, as graph/op.h describes them.
/// With more inputs than the function takes, it is applied from left to right.
class Formula {
 public:
  struct Plan {
    ElementLoop loop;
    Broadcast broadcast;
  };

  /// Throws if no row has the operator's name.
  Formula(std::string_view op, const Attributes& attributes);

  int arity() const { return function_->loops.arity; }
  const Coefficients& coefficients() const { return coefficients_; }
  Routine routine(ElementType type) const;

  void infer(Inference& node) const;
  Plan bind(const Args& args) const;
  void run(const Plan& plan, const Args& args) const;

 private:
  const Function* function_;
  Coefficients coefficients_;
};

/// A string as a template argument.
template <size_t kSize>
struct Name {
  constexpr Name(const char (&text)[kSize]) { std::copy_n(text, kSize, letters); }
  char letters[kSize] = {};
};

template <Name kName>
struct Named : Formula {
  explicit Named(const Attributes& attributes) : Formula(kName.letters, attributes) {}
};

/// Gives output 0 the shape that all inputs broadcast to.
void infer_broadcast_shape(Inference& node);

/// Sets the content of output 0, if it can have one, to `rule` of the inputs' elements at each position.
void infer_content(Inference& node, FunctionRef<Dim(const Dims& operands)> rule);

}  // namespace sardonyx::elementwise
