#include <cmath>

#include "ops/elementwise/function.h"
#include "optimize/halves.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"

namespace sardonyx::vulkan {
namespace {

using namespace code;

template <int kFunction>
void unary(const Step& step) {
  const kernels::Coefficients c = elementwise::Formula(step.op(), step.attributes()).coefficients();
  apply(step, {kFunction, c.alpha, c.beta}, {step.input(0)}, step.output());
}

/// Applies a function of two operands to all the inputs, from left to right.
void fold_inputs(const Step& step, int function, const DeviceTensor& result) {
  const int last = step.args().input_count() - 1;
  if (last == 0) return apply(step, {kCopy}, {step.input(0)}, result);
  DeviceTensor partial = step.input(0);
  for (int i = 1; i < last; ++i) partial = applied(step, {function}, {partial, step.input(i)}, result.type);
  apply(step, {function}, {partial, step.input(last)}, result);
}

template <int kFunction>
void binary(const Step& step) {
  fold_inputs(step, kFunction, step.output());
}

void gelu(const Step& step) {
  step.attributes().text("approximate", "none") == "tanh" ? unary<kGeluTanh>(step) : unary<kGelu>(step);
}

void mod(const Step& step) {
  fold_inputs(step, step.attributes().flag("fmod") ? kRemainder : kModulo, step.output());
}

Objection object_to_mod(const Node& node) {
  return is_integer(node.output()->type.element) ? std::nullopt : Objection("its shader takes only integers");
}

void bit_shift(const Step& step) {
  fold_inputs(step, step.attributes().text("direction") == "LEFT" ? kShiftLeft : kShiftRight, step.output());
}

void mean(const Step& step) {
  const DeviceTensor sum = step.temporary(ElementType::kFloat, step.output().shape);
  fold_inputs(step, kAdd, sum);
  apply(step, {kDiv}, {sum, step.constant(scalar_tensor(sum.type, step.args().input_count()))},
        step.output());
}

void power(const Step& step) {
  DeviceTensor exponent = step.input(1);
  if (exponent.type != ElementType::kFloat) exponent = applied(step, {kCast}, {exponent});
  apply(step, {kPow}, {step.input(0), exponent}, step.output());
}

Objection object_to_power(const Node& node) {
  // As a float, a large integer would lose its parity.
  const std::optional<double> exponent = node.inputs[1]->scalar();
  const bool converts = is_integer(node.inputs[1]->type.element) && exponent && std::abs(*exponent) < 0x1p24;
  return converts && computes_in_float(node.inputs[0]) ? std::nullopt : unless_floats(node);
}

void where(const Step& step) {
  apply(step, {kWhere}, {step.input(0), step.input(1), step.input(2)}, step.output());
}

void clip(const Step& step) {
  const DeviceTensor x = step.input(0);
  // Nothing is below itself, so the input stands in for a missing lower bound.
  const DeviceTensor low = step.args().has_input(1) ? step.input(1).reshaped({}) : x;
  if (!step.args().has_input(2)) return apply(step, {kClipBelow}, {x, low}, step.output());
  apply(step, {kClip}, {x, low, step.input(2).reshaped({})}, step.output());
}

void is_nan(const Step& step) { apply(step, {kIsNan}, {step.input(0)}, step.output()); }

void is_inf(const Step& step) {
  const auto detects = [&](std::string_view sign) {
    return step.attributes().flag(sign, true) ? 1.0F : 0.0F;
  };
  apply(step, {kIsInf, detects("detect_positive"), detects("detect_negative")}, {step.input(0)},
        step.output());
}

void cast(const Step& step) {
  const DeviceTensor x = step.input(0);
  const ElementType to = step.args().output(0).type();
  // Unpacking widens a half, and packing rounds one.
  if (x.type == to || (computes_in_float(x.type) && computes_in_float(to))) return step.set_output(x);
  apply(step, {kCast}, {x}, step.output());
}

Objection object_to_cast(const Node& node) {
  const ElementType from = node.inputs[0]->type.element;
  const ElementType to = node.output()->type.element;
  // The way through float would round twice.
  const bool rounds_twice = to == ElementType::kBfloat16 && is_integer(from) && size_of(from) >= 4;
  if (from == to || (from != ElementType::kDouble && to != ElementType::kDouble && !rounds_twice))
    return std::nullopt;
  return format("its shader does not convert {} to {}", from, to);
}

void dropout(const Step& step) { step.set_output(step.input(0)); }

Objection object_to_dropout(const Node& node) {
  if (node.scalar(2, 0) != 0.0) return "the device draws no random numbers";
  return if_outputs_after_first_are_used(node, "the mask");
}

constexpr Operator kOperators[] = {
    {"Abs", unary<kAbs>, if_doubles},
    {"Acos", unary<kAcos>, unless_floats},
    {"Acosh", unary<kAcosh>, unless_floats},
    {"Asin", unary<kAsin>, unless_floats},
    {"Asinh", unary<kAsinh>, unless_floats},
    {"Atan", unary<kAtan>, unless_floats},
    {"Atanh", unary<kAtanh>, unless_floats},
    {"BitwiseNot", unary<kBitwiseNot>},
    {"Ceil", unary<kCeil>, unless_floats},
    {"Celu", unary<kCelu>, unless_floats},
    {"Cos", unary<kCos>, unless_floats},
    {"Cosh", unary<kCosh>, unless_floats},
    {"Elu", unary<kElu>, unless_floats},
    {"Erf", unary<kErf>, unless_floats},
    {"Exp", unary<kExp>, unless_floats},
    {"Expm1", unary<kExpm1>, unless_floats},
    {"Floor", unary<kFloor>, unless_floats},
    {"Gelu", gelu, unless_floats},
    {"HardSigmoid", unary<kHardSigmoid>, unless_floats},
    {"HardSwish", unary<kHardSwish>, unless_floats},
    {"IsInf", is_inf, unless_floats},
    {"IsNaN", is_nan, unless_floats},
    {"LeakyRelu", unary<kLeakyRelu>, unless_floats},
    {"Log", unary<kLog>, unless_floats},
    {"Log1p", unary<kLog1p>, unless_floats},
    {"Mish", unary<kMish>, unless_floats},
    {"Neg", unary<kNeg>, if_doubles},
    {"Not", unary<kNot>},
    {"Reciprocal", unary<kReciprocal>, unless_floats},
    {"Relu", unary<kRelu>, if_doubles},
    {"Round", unary<kRound>, unless_floats},
    {"Selu", unary<kElu>, unless_floats},
    {"Shrink", unary<kShrink>, unless_floats},
    {"Sigmoid", unary<kSigmoid>, unless_floats},
    {"Sign", unary<kSign>, if_doubles},
    {"Sin", unary<kSin>, unless_floats},
    {"Sinh", unary<kSinh>, unless_floats},
    {"Softplus", unary<kSoftplus>, unless_floats},
    {"Softsign", unary<kSoftsign>, unless_floats},
    {"Sqrt", unary<kSqrt>, unless_floats},
    {"Swish", unary<kSwish>, unless_floats},
    {"Tan", unary<kTan>, unless_floats},
    {"Tanh", unary<kTanh>, unless_floats},
    {"ThresholdedRelu", unary<kThresholdedRelu>, unless_floats},

    {"Add", binary<kAdd>, if_doubles},
    {"And", binary<kAnd>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<kAnd>},
    {"BitwiseOr", binary<kOr>},
    {"BitwiseXor", binary<kXor>},
    {"Div", binary<kDiv>, if_doubles},
    {"Equal", binary<kEqual>, if_doubles},
    {"Greater", binary<kGreater>, if_doubles},
    {"GreaterOrEqual", binary<kGreaterOrEqual>, if_doubles},
    {"Less", binary<kLess>, if_doubles},
    {"LessOrEqual", binary<kLessOrEqual>, if_doubles},
    {"Max", binary<kMax>, if_doubles},
    {"Mean", mean, unless_floats},
    {"Min", binary<kMin>, if_doubles},
    {"Mod", mod, object_to_mod},
    {"Mul", binary<kMul>, if_doubles},
    {"Or", binary<kOr>},
    {"PRelu", binary<kPRelu>, if_doubles},
    {"Pow", power, object_to_power},
    {"Sub", binary<kSub>, if_doubles},
    {"Sum", binary<kAdd>, if_doubles},
    {"Xor", binary<kXor>},

    {"Cast", cast, object_to_cast},
    {"Clip", clip, if_doubles},
    {"Dropout", dropout, object_to_dropout},
    {"Where", where},
};

}  // namespace

std::span<const Operator> elementwise_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
