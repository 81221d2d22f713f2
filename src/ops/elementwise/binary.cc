// Arithmetic, comparisons and logic on two or more broadcast inputs.

#include <bit>
#include <cmath>

#include "graph/op.h"
#include "kernels/simd/double_math.h"
#include "ops/elementwise/content.h"
#include "ops/elementwise/function.h"

namespace sardonyx::elementwise {
namespace {

template <class List, class Element>
constexpr Loops light(List types, Element element) {
  return loops<2, Weight::kLight>(types, element);
}
/// For formulas whose bits do not depend on whether integers are signed.
template <class List, class Element>
constexpr Loops modular(List types, Element element) {
  return loops<2, Weight::kLight, Unsigned>(types, element);
}
template <class List, class Element>
constexpr Loops heavy(List types, Element element) {
  return loops<2, Weight::kHeavy>(types, element);
}

constexpr auto kQuotient = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "the integer {} is divided by zero", +a);
    if (std::is_signed_v<T> && b == static_cast<T>(-1))
      return static_cast<T>(0 - static_cast<Wrapping<T>>(a));
  }
  return static_cast<T>(a / b);
};

/// Has the sign of `a`.
constexpr auto kRemainder = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "the integer {} is divided by zero", +a);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? T{0} : static_cast<T>(a % b);
  } else {
    // While the quotient is small, its products with the two halves of `b` are exact, and so is the rest.
    const double quotient = static_cast<double>(a) / b;
    if (std::abs(quotient) < 0x1p26 && std::abs(b) < 1e30 && std::abs(b) > 1e-30) {
      const auto whole = static_cast<int32_t>(quotient);
      const auto high = std::bit_cast<double>(std::bit_cast<uint64_t>(static_cast<double>(b)) >> 27 << 27);
      const double rest = a - whole * high - whole * (b - high);
      // Otherwise the quotient was rounded up to a whole number.
      if (rest == 0 || (rest < 0) == (a < 0)) return std::copysign(static_cast<T>(rest), a);
    }
    return std::fmod(a, b);
  }
};

/// Has the sign of `b`.
constexpr auto kModulo = []<class T>(T a, T b) -> T {
  const T remainder = kRemainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (remainder == 0) return std::copysign(T{0}, b);
  }
  if constexpr (std::is_signed_v<T>) {
    if (remainder != 0 && (remainder < 0) != (b < 0)) return static_cast<T>(remainder + b);
  }
  return remainder;
};

/// Vectors divide doubles only, whose quotient of two int32 truncates to the right one.
template <class Element>
void divide_int32(const Stretch& stretch) {
  const auto* a = static_cast<const int32_t*>(stretch.in[0].data);
  const auto* b = static_cast<const int32_t*>(stretch.in[1].data);
  const auto may_fail = [b](int64_t i) { return b[i] == 0 || b[i] == -1; };
  if (kernels::find_index(0, stretch.count, may_fail) < stretch.count)
    return plain_loop<2, Weight::kHeavy, Element, int32_t>(stretch);
  generate<Weight::kMedium>(static_cast<int32_t*>(stretch.out), stretch.count, [=](int64_t i) {
    const auto quotient = static_cast<int32_t>(static_cast<double>(a[i]) / b[i]);
    const int32_t remainder = a[i] - quotient * b[i];
    if (std::is_same_v<const Element, decltype(kQuotient)>) return quotient;
    if (std::is_same_v<const Element, decltype(kRemainder)>) return remainder;
    return remainder + (remainder != 0 ? (remainder ^ b[i]) >> 31 & b[i] : 0);
  });
}

template <class Element>
constexpr Loops dividing(Element element) {
  Loops all = heavy(kNumbers, element);
  all.cost = static_cast<int>(Weight::kMedium);
  all.find = [](ElementType type) {
    ElementLoop loop = nullptr;
    dispatch_kept(kNumbers, type, [&]<class T>() {
      constexpr bool kVectorizes =
          std::is_same_v<T, double> && std::is_same_v<const Element, decltype(kQuotient)>;
      constexpr Weight kWeight = kVectorizes ? Weight::kMedium : Weight::kHeavy;
      if constexpr (std::is_same_v<T, int32_t>) {
        loop = divide_int32<Element>;
      } else {
        loop = plain_loop<2, kWeight, Element, T>;
      }
    });
    return loop;
  };
  return all;
}

constexpr auto kPower = []<class T, class Exponent>(T base, Exponent exponent) -> T {
  if constexpr (std::is_floating_point_v<Exponent>) {
    const double power = std::pow(static_cast<double>(base), static_cast<double>(exponent));
    if constexpr (std::is_integral_v<T>) return truncated<T>(power);
    return static_cast<T>(power);
  } else if constexpr (std::is_floating_point_v<T>) {
    // A large exponent would lose its parity as a double.
    const double power = std::pow(static_cast<double>(std::abs(base)), static_cast<double>(exponent));
    return static_cast<T>(std::signbit(base) && exponent % 2 != 0 ? -power : power);
  } else {
    if (std::cmp_less(exponent, 0)) {
      require(base != 0, "the integer 0 is raised to the power {}", +exponent);
      if (base != 1 && base != -1) return 0;
    }
    Wrapping<T> power = 1;
    auto factor = static_cast<Wrapping<T>>(base);
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, factor *= factor) {
      if ((bits & 1) != 0) power *= factor;
    }
    return static_cast<T>(power);
  }
};

constexpr auto kSquare = [](auto x) { return x * x; };
/// As integers do under a float exponent.
constexpr auto kSaturatingSquare = []<class T>(T x) { return truncated<T>(kSquare(static_cast<double>(x))); };
constexpr auto kCube = [](auto x) { return x * x * x; };
/// Unlike the root, the power is positive for -0 and for minus infinity.
constexpr auto kHalfPower = [](double x) {
  return std::abs(kernels::doubles::choose(x == -HUGE_VAL, x, std::sqrt(x)));
};

template <class T>
bool shifts_everything_out(T amount) {
  return static_cast<uint64_t>(amount) >= 8 * sizeof(T);
}
constexpr auto kShiftLeft = []<class T>(T a, T b) -> T {
  return shifts_everything_out(b) ? T{0} : static_cast<T>(static_cast<Wrapping<T>>(a) << b);
};
constexpr auto kShiftRight = []<class T>(T a, T b) -> T {
  return static_cast<T>(shifts_everything_out(b) ? (std::cmp_less(a, 0) ? -1 : 0) : a >> b);
};

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
Wrapping<T> wrapping(T x) {
  return static_cast<Wrapping<T>>(x);
}

template <class Element>
constexpr Function comparison(std::string_view name, Element element, ContentRule rule) {
  return {.name = name, .loops = light(kNumbers, element), .content = rule, .gives_bool = true};
}

constexpr Types<float, double, int32_t, int64_t> kBases;
constexpr Types<float, double, int32_t, int64_t, uint32_t, uint64_t> kSlopes;

using enum FloatFunction;
using Vector = Function::Vectorized;

constexpr Function kFunctions[] = {
    {"Add", modular(kNumbers, [](auto a, auto b) { return wrapping(a) + wrapping(b); }),
     Vector{float_loop<kAdd>}, content::add},
    {"Mul", modular(kNumbers, [](auto a, auto b) { return wrapping(a) * wrapping(b); }),
     Vector{float_loop<kMul>}, content::multiply},
    {"Sub", modular(kNumbers, [](auto a, auto b) { return wrapping(a) - wrapping(b); }),
     Vector{float_loop<kSub>}, content::subtract},
    {"Div", dividing(kQuotient), Vector{float_loop<kDiv>, 4}, content::divide},
    {"Mod", dividing(kModulo), {}, content::modulo},
    {"Mod truncated", dividing(kRemainder), {}, content::modulo},
    {"Pow", heavy(kBases, kPower), Vector{float_loop<FloatFunction::kPow>, 16}},
    {"Max", light(kNumbers, [](auto a, auto b) { return a < b || is_nan(b) ? b : a; }),
     Vector{float_loop<kMax>}, max},
    {"Min", light(kNumbers, [](auto a, auto b) { return b < a || is_nan(b) ? b : a; }),
     Vector{float_loop<kMin>}, min},
    {"PRelu",
     light(kSlopes, [](auto x, auto slope) { return x > 0 ? wrapping(x) : wrapping(x) * wrapping(slope); }),
     Vector{float_loop<kPRelu>}},

    {.name = "Equal",
     .loops = modular(kNumbers + kBools, [](auto a, auto b) { return a == b; }),
     .content = content::equal,
     .gives_bool = true},
    comparison(
        "Less", [](auto a, auto b) { return a < b; }, content::less),
    comparison(
        "Greater", [](auto a, auto b) { return a > b; },
        [](const Dim& a, const Dim& b) { return content::less(b, a); }),
    comparison(
        "LessOrEqual", [](auto a, auto b) { return a <= b; },
        [](const Dim& a, const Dim& b) { return content::negation(content::less(b, a)); }),
    comparison(
        "GreaterOrEqual", [](auto a, auto b) { return a >= b; },
        [](const Dim& a, const Dim& b) { return content::negation(content::less(a, b)); }),

    {"And", light(kBools, [](auto a, auto b) { return a & b; }), {}, content::both},
    {"Or", light(kBools, [](auto a, auto b) { return a | b; }), {}, content::any},
    {"Xor", light(kBools, [](auto a, auto b) { return a ^ b; })},
    {"BitwiseAnd", modular(kIntegers, [](auto a, auto b) { return a & b; })},
    {"BitwiseOr", modular(kIntegers, [](auto a, auto b) { return a | b; })},
    {"BitwiseXor", modular(kIntegers, [](auto a, auto b) { return a ^ b; })},
    {"BitShift left", heavy(kIntegers, kShiftLeft)},
    {"BitShift right", heavy(kIntegers, kShiftRight)},
};

// An operator is called through its own type, so these replace parts of `Formula` without virtual calls.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)

/// Its exponent may have another type than its base.
struct Pow : Named<"Pow"> {
  using Named::Named;

  void infer(Inference& node) const {
    node.require_type(0, kBases);
    node.require_type(1, kNumbers);
    infer_broadcast_shape(node);
  }
  Plan bind(const Args& args) const {
    if (args.input(0).type() == args.input(1).type()) return Formula::bind(args);
    ElementLoop loop = nullptr;
    dispatch_kept(kBases, args.input(0).type(), [&]<class T>() {
      dispatch_kept(kNumbers, args.input(1).type(), [&]<class Exponent>() {
        loop = plain_loop<2, Weight::kHeavy, decltype(kPower), T, Exponent>;
      });
    });
    return {loop, Broadcast(args, 2, {.cost = 200})};
  }
  void run(const Plan& plan, const Args& args) const {
    const ElementLoop loop = args.input(1).size() == 1 ? loop_for_exponent(args) : nullptr;
    plan.broadcast.apply(args, loop != nullptr ? loop : plan.loop);
  }

  /// The usual exponents need no logarithm. Null for any other, and for the float kernel, which knows them.
  static ElementLoop loop_for_exponent(const Args& args) {
    const ElementType base_type = args.input(0).type();
    const ElementType exponent_type = args.input(1).type();
    if (base_type == ElementType::kFloat && exponent_type == ElementType::kFloat) return nullptr;
    const double exponent = to_double(args.input(1));
    ElementLoop loop = nullptr;
    dispatch_kept(kBases, base_type, [&]<class T>() {
      if constexpr (std::is_integral_v<T>) {
        if (is_float(exponent_type) && exponent == 2)
          loop = plain_loop<1, Weight::kHeavy, decltype(kSaturatingSquare), T>;
        if (is_float(exponent_type)) return;
      }
      if (exponent == 2) loop = plain_loop<1, Weight::kLight, decltype(kSquare), Unsigned<T>>;
      if (exponent == 3) loop = plain_loop<1, Weight::kLight, decltype(kCube), Unsigned<T>>;
      if constexpr (std::is_same_v<T, double>) {
        if (exponent == 0.5) loop = plain_loop<1, Weight::kMedium, decltype(kHalfPower), T>;
      }
    });
    return loop;
  }
};

/// Its slope never widens the input.
struct PRelu : Named<"PRelu"> {
  using Named::Named;

  void infer(Inference& node) const {
    node.output(0).shape = node.input(0).shape;
    node.require_type(0, kSlopes);
    node.require_same_type(0, 1);
    const Dims& shape = node.shape(0);
    require(may_be_equal(broadcast(shape, node.shape(1)), shape),
            "the slope {} cannot be broadcast to the input {}", node.shape(1), shape);
  }
};

struct Mean : Named<"Mean"> {
  using Named::Named;

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    Formula::infer(node);
  }
  void run(const Plan& plan, const Args& args) const {
    Formula::run(plan, args);
    dispatch_kept(kFloats, args.output(0).type(), [&]<class T>() {
      T* sums = args.out<T>(0);
      const auto count = static_cast<T>(args.input_count());
      generate<Weight::kLight>(sums, args.output(0).size(), [=](int64_t i) { return sums[i] / count; });
    });
  }
};

/// Takes strings too.
struct Equal : Named<"Equal"> {
  using Named::Named;

  void infer(Inference& node) const {
    if (node.type(0) != ElementType::kString) return Formula::infer(node);
    node.set_type(0, ElementType::kBool);
    node.require_same_type(0, 1);
    infer_broadcast_shape(node);
  }
  std::optional<Plan> bind(const Args& args) const {
    if (args.input(0).type() == ElementType::kString) return std::nullopt;
    return Formula::bind(args);
  }
  void run(const std::optional<Plan>& plan, const Args& args) const {
    if (plan) return Formula::run(*plan, args);
    const auto* a = args.in<std::string>(0);
    const auto* b = args.in<std::string>(1);
    bool* same = args.out<bool>(0);
    for_each_element(args,
                     [&](int64_t out, std::span<const int64_t> in) { same[out] = a[in[0]] == b[in[1]]; });
  }
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

std::span<const Function> binary_functions() { return kKeptRows<kFunctions>; }

}  // namespace sardonyx::elementwise

namespace sardonyx {
namespace {

using elementwise::Named;

constexpr Arity kTwo = {2, 2};
constexpr Arity kSeveral = {1, kVariadic};
constexpr unsigned kSymmetric = kElementwise | kCommutative;

}  // namespace

SARDONYX_OP(onnx, Add, Named<"Add">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, Mul, Named<"Mul">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, And, Named<"And">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, Or, Named<"Or">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, Xor, Named<"Xor">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, BitwiseAnd, Named<"BitwiseAnd">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, BitwiseOr, Named<"BitwiseOr">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, BitwiseXor, Named<"BitwiseXor">, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, Equal, elementwise::Equal, .inputs = kTwo, .traits = kSymmetric);
SARDONYX_OP(onnx, Sub, Named<"Sub">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Div, Named<"Div">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Mod, Named<"Mod">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, BitShift, Named<"BitShift">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Less, Named<"Less">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, LessOrEqual, Named<"LessOrEqual">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Greater, Named<"Greater">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, GreaterOrEqual, Named<"GreaterOrEqual">, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Pow, elementwise::Pow, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, PRelu, elementwise::PRelu, .inputs = kTwo, .traits = kElementwise);
SARDONYX_OP(onnx, Max, Named<"Max">, .inputs = kSeveral, .traits = kSymmetric);
SARDONYX_OP(onnx, Min, Named<"Min">, .inputs = kSeveral, .traits = kSymmetric);
SARDONYX_OP(onnx, Sum, Named<"Sum">, .inputs = kSeveral, .traits = kSymmetric);
SARDONYX_OP(onnx, Mean, elementwise::Mean, .inputs = kSeveral, .traits = kSymmetric);

}  // namespace sardonyx
