// Functions and activations of one input.

#include <cmath>
#include <numbers>

#include "graph/op.h"
#include "kernels/simd/double_math.h"
#include "ops/elementwise/content.h"
#include "ops/elementwise/function.h"

namespace sardonyx::elementwise {
namespace {

template <class List, class Element>
constexpr Loops light(List types, Element element) {
  return loops<1, Weight::kLight>(types, element);
}
/// For functions of real numbers.
template <class Element>
constexpr Loops real(Element element) {
  return loops<1, Weight::kHeavy>(kFloats, element);
}

/// For those whose floats have a kernel, and whose formula for doubles has no branch or call.
template <class Element>
constexpr Loops of_doubles(Element element) {
  Loops only_doubles = loops<1, Weight::kMedium>(Types<double>{}, element);
  only_doubles.require_type = require_first_type<std::remove_const_t<decltype(kFloats)>>;
  return only_doubles;
}

namespace doubles = kernels::doubles;

constexpr auto kSigned = kFloats + kSignedIntegers;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr auto kNegative = []<class T>(T x) { return -static_cast<Wrapping<T>>(x); };
constexpr auto kAbsolute = []<class T>(T x) -> T {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return x > 0 ? x : static_cast<T>(kNegative(x));
};
constexpr auto kSign = []<class T>(T x) -> T {
  if constexpr (std::is_signed_v<T>) {
    if (x < 0) return -1;
  }
  return x > 0 ? T{1} : x;
};
constexpr auto kShrink = []<class T>(T x, Coefficients c) -> T {
  const auto value = static_cast<double>(x);
  if (!(value < -c.alpha || value > c.alpha)) return 0;
  const double shift = value < -c.alpha ? c.beta : -c.beta;
  if constexpr (std::is_integral_v<T>) {
    // A whole bias leaves wide integers exact.
    if (shift != std::trunc(shift)) return truncated<T>(value + shift);
    return static_cast<T>(static_cast<uint64_t>(x) + static_cast<uint64_t>(truncated<int64_t>(shift)));
  }
  return static_cast<T>(value + shift);
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double elu(double x, Coefficients c) { return c.beta * (x < 0 ? c.alpha * std::expm1(x) : x); }
double gelu_tanh(double x) {
  return x * sigmoid(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * 2 * (x + 0.044715 * x * x * x));
}

using enum FloatFunction;
using Vector = Function::Vectorized;

constexpr Function kFunctions[] = {
    {"Abs", light(kNumbers, kAbsolute), Vector{float_loop<kAbs>},
     [](const Dim& a, const Dim&) { return max(a, content::subtract(0, a)); }},
    {"Neg", light(kSigned, kNegative), Vector{float_loop<kNeg>},
     [](const Dim& a, const Dim&) { return content::subtract(0, a); }},
    {"Sign", light(kNumbers, kSign)},
    {"Not",
     light(kBools, [](auto x) { return x == 0; }),
     {},
     [](const Dim& a, const Dim&) { return content::negation(a); }},
    {"BitwiseNot", loops<1, Weight::kLight, Unsigned>(kIntegers, [](auto x) { return ~x; })},

    {"Ceil", of_doubles([](double x) { return doubles::ceil(x); }), Vector{float_loop<kCeil>}},
    {"Floor", of_doubles([](double x) { return doubles::floor(x); }), Vector{float_loop<kFloor>}},
    {"Round", of_doubles([](double x) { return doubles::round(x); }), Vector{float_loop<kRound>}},
    {"Reciprocal", of_doubles([](double x) { return 1 / x; }), Vector{float_loop<kReciprocal>, 4}},
    {"Sqrt", of_doubles([](double x) { return std::sqrt(x); }), Vector{float_loop<kSqrt>, 6}},
    {"Exp", of_doubles([](double x) { return doubles::exp(x); }), Vector{float_loop<kExp>, 10}},
    {"Expm1", real([](auto x) { return std::expm1(x); })},
    {"Log", real([](auto x) { return std::log(x); }), Vector{float_loop<kLog>, 12}},
    {"Log1p", real([](auto x) { return std::log1p(x); })},
    {"Erf", loops<1, Weight::kHeavy>(kNumbers, [](auto x) { return std::erf(x); }),
     Vector{float_loop<kErf>, 10}},

    {"Sin", real([](auto x) { return std::sin(x); }), Vector{float_loop<kSin>, 10}},
    {"Cos", real([](auto x) { return std::cos(x); }), Vector{float_loop<kCos>, 10}},
    {"Tan", real([](auto x) { return std::tan(x); })},
    {"Asin", real([](auto x) { return std::asin(x); }), Vector{float_loop<kAsin>, 20}},
    {"Acos", real([](auto x) { return std::acos(x); }), Vector{float_loop<kAcos>, 20}},
    {"Atan", real([](auto x) { return std::atan(x); }), Vector{float_loop<kAtan>, 10}},
    {"Sinh", real([](auto x) { return std::sinh(x); })},
    {"Cosh", real([](auto x) { return std::cosh(x); })},
    {"Tanh", of_doubles([](double x) { return doubles::tanh(x); }), Vector{float_loop<kTanh>, 8}},
    {"Asinh", real([](auto x) { return std::asinh(x); })},
    {"Acosh", real([](auto x) { return std::acosh(x); })},
    {"Atanh", real([](auto x) { return std::atanh(x); })},

    {.name = "Relu",
     .loops = light(kSigned, []<class T>(T x) { return x < 0 ? T{0} : x; }),
     .vectorized = Vector{float_loop<kClip>},
     .beta = {{}, kInfinity}},
    {.name = "LeakyRelu",
     .loops = real([](auto x, Coefficients c) { return x < 0 ? c.alpha * x : x; }),
     .vectorized = Vector{float_loop<kLeakyRelu>},
     .alpha = {"alpha", 0.01F}},
    {.name = "ThresholdedRelu",
     .loops = light(kFloats, [](auto x, Coefficients c) { return x > c.alpha ? x : 0; }),
     .alpha = {"alpha", 1}},
    {.name = "Shrink",
     .loops = loops<1, Weight::kHeavy>(kNumbers, kShrink),
     .alpha = {"lambd", 0.5F},
     .beta = {"bias", 0}},
    {.name = "Elu",
     .loops = real([](double x, Coefficients c) { return elu(x, c); }),
     .vectorized = Vector{float_loop<kElu>, 12},
     .alpha = {"alpha", 1},
     .beta = {{}, 1}},
    {.name = "Selu",
     .loops = real([](double x, Coefficients c) { return elu(x, c); }),
     .vectorized = Vector{float_loop<kElu>, 12},
     .alpha = {"alpha", 1.67326319F},
     .beta = {"gamma", 1.05070102F}},
    {.name = "Celu",
     .loops = real([](auto x, Coefficients c) { return x < 0 ? c.alpha * std::expm1(x / c.alpha) : x; }),
     .vectorized = Vector{float_loop<kCelu>, 16},
     .alpha = {"alpha", 1}},
    {"Sigmoid", of_doubles([](double x) { return doubles::sigmoid(x); }), Vector{float_loop<kSigmoid>, 8}},
    {.name = "HardSigmoid",
     .loops = real([](double x, Coefficients c) { return std::clamp(c.alpha * x + c.beta, 0.0, 1.0); }),
     .vectorized = Vector{float_loop<kHardSigmoid>},
     .alpha = {"alpha", 0.2F},
     .beta = {"beta", 0.5F}},
    {.name = "Swish",
     .loops = real([](double x, Coefficients c) { return x * sigmoid(c.alpha * x); }),
     .vectorized = Vector{float_loop<kSwish>, 8},
     .alpha = {"alpha", 1}},
    {.name = "HardSwish",
     .loops = real([](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }),
     .vectorized = Vector{float_loop<kHardSwish>},
     .alpha = {{}, 1.0F / 6},
     .beta = {{}, 0.5F}},
    {"Softplus", real([](double x) { return softplus(x); }), Vector{float_loop<kSoftplus>, 24}},
    {"Softsign", real([](auto x) { return x / (1 + std::abs(x)); }), Vector{float_loop<kSoftsign>, 4}},
    {"Mish", real([](double x) { return x * std::tanh(softplus(x)); }), Vector{float_loop<kMish>, 10}},
    {"Gelu", real([](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }),
     Vector{float_loop<kGelu>, 8}},
    {"Gelu tanh", real([](double x) { return gelu_tanh(x); }), Vector{float_loop<kGeluTanh>, 10}},
};

}  // namespace

std::span<const Function> unary_functions() { return kKeptRows<kFunctions>; }

}  // namespace sardonyx::elementwise

namespace sardonyx {

using elementwise::Named;

SARDONYX_OP(onnx, Abs, Named<"Abs">, .traits = kElementwise);
SARDONYX_OP(onnx, Acos, Named<"Acos">, .traits = kElementwise);
SARDONYX_OP(onnx, Acosh, Named<"Acosh">, .traits = kElementwise);
SARDONYX_OP(onnx, Asin, Named<"Asin">, .traits = kElementwise);
SARDONYX_OP(onnx, Asinh, Named<"Asinh">, .traits = kElementwise);
SARDONYX_OP(onnx, Atan, Named<"Atan">, .traits = kElementwise);
SARDONYX_OP(onnx, Atanh, Named<"Atanh">, .traits = kElementwise);
SARDONYX_OP(onnx, BitwiseNot, Named<"BitwiseNot">, .traits = kElementwise);
SARDONYX_OP(onnx, Ceil, Named<"Ceil">, .traits = kElementwise);
SARDONYX_OP(onnx, Celu, Named<"Celu">, .traits = kElementwise);
SARDONYX_OP(onnx, Cos, Named<"Cos">, .traits = kElementwise);
SARDONYX_OP(onnx, Cosh, Named<"Cosh">, .traits = kElementwise);
SARDONYX_OP(onnx, Elu, Named<"Elu">, .traits = kElementwise);
SARDONYX_OP(onnx, Erf, Named<"Erf">, .traits = kElementwise);
SARDONYX_OP(onnx, Exp, Named<"Exp">, .traits = kElementwise);
SARDONYX_OP(onnx, Expm1, Named<"Expm1">, .traits = kElementwise);
SARDONYX_OP(onnx, Floor, Named<"Floor">, .traits = kElementwise);
SARDONYX_OP(onnx, Gelu, Named<"Gelu">, .traits = kElementwise);
SARDONYX_OP(onnx, HardSigmoid, Named<"HardSigmoid">, .traits = kElementwise);
SARDONYX_OP(onnx, HardSwish, Named<"HardSwish">, .traits = kElementwise);
SARDONYX_OP(onnx, LeakyRelu, Named<"LeakyRelu">, .traits = kElementwise);
SARDONYX_OP(onnx, Log, Named<"Log">, .traits = kElementwise);
SARDONYX_OP(onnx, Log1p, Named<"Log1p">, .traits = kElementwise);
SARDONYX_OP(onnx, Mish, Named<"Mish">, .traits = kElementwise);
SARDONYX_OP(onnx, Neg, Named<"Neg">, .traits = kElementwise);
SARDONYX_OP(onnx, Not, Named<"Not">, .traits = kElementwise);
SARDONYX_OP(onnx, Reciprocal, Named<"Reciprocal">, .traits = kElementwise);
SARDONYX_OP(onnx, Relu, Named<"Relu">, .traits = kElementwise);
SARDONYX_OP(onnx, Round, Named<"Round">, .traits = kElementwise);
SARDONYX_OP(onnx, Selu, Named<"Selu">, .traits = kElementwise);
SARDONYX_OP(onnx, Shrink, Named<"Shrink">, .traits = kElementwise);
SARDONYX_OP(onnx, Sigmoid, Named<"Sigmoid">, .traits = kElementwise);
SARDONYX_OP(onnx, Sign, Named<"Sign">, .traits = kElementwise);
SARDONYX_OP(onnx, Sin, Named<"Sin">, .traits = kElementwise);
SARDONYX_OP(onnx, Sinh, Named<"Sinh">, .traits = kElementwise);
SARDONYX_OP(onnx, Softplus, Named<"Softplus">, .traits = kElementwise);
SARDONYX_OP(onnx, Softsign, Named<"Softsign">, .traits = kElementwise);
SARDONYX_OP(onnx, Sqrt, Named<"Sqrt">, .traits = kElementwise);
SARDONYX_OP(onnx, Swish, Named<"Swish">, .traits = kElementwise);
SARDONYX_OP(onnx, Tan, Named<"Tan">, .traits = kElementwise);
SARDONYX_OP(onnx, Tanh, Named<"Tanh">, .traits = kElementwise);
SARDONYX_OP(onnx, ThresholdedRelu, Named<"ThresholdedRelu">, .traits = kElementwise);

}  // namespace sardonyx
