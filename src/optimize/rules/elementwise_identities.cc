// Elementwise operators that do nothing, or that have a plainer spelling.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "optimize/halves.h"
#include "optimize/rule.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_real(const Edge* x) { return computes_in_float(x) || x->type.element == ElementType::kDouble; }

/// Whether broadcasting `x` with the constant provably leaves its shape as it is.
bool keeps_shape(const Edge* x, const Edge* constant) {
  const Shape& sizes = constant->constant->shape();
  if (sizes.empty()) return true;
  return x->type.rank() >= std::ssize(sizes) &&
         std::equal(sizes.rbegin(), sizes.rend(), x->type.shape->rbegin(),
                    [](int64_t size, const Dim& own) { return size == 1 || own == size; });
}

/// The one value that the tensor holds throughout.
std::optional<double> filling_of(const Tensor& tensor) {
  if (tensor.size() == 0 || !(kNumbers.contains(tensor.type()) || is_half(tensor.type())))
    return std::nullopt;
  const auto* bytes = static_cast<const char*>(tensor.raw_data());
  const size_t width = size_of(tensor.type());
  if (std::memcmp(bytes, bytes + width, tensor.byte_size() - width) != 0) return std::nullopt;
  return to_double(Tensor::borrow(tensor.type(), {}, bytes));
}

/// Whether anything could tell that a sum has turned -0 into 0, as a later division by it would.
bool shows_sign_of_zero(const Node& sum, const Edge& operand, double zero) {
  const Edge* result = sum.output();
  if (!is_float(result->type.element) || std::signbit(zero) == sum.is("Add")) return false;
  if (operand.made_by("Exp") != nullptr || operand.made_by("Sigmoid") != nullptr) return false;
  const auto hides_it = [](const Use& use) { return use.node->is_any("Softmax|Exp|MatMul|Conv"); };
  return result->output_refs > 0 || !std::ranges::all_of(result->uses, hides_it);
}

Rule neutral_operand(std::string_view operators, double neutral) {
  const Var x;
  const Constant c;
  return {"NoopElimination", Stage::kSimplify, op(operators, x, c), [=](Match& m) -> Replacement {
            const std::optional<double> value =
                keeps_shape(m[x], m[c]) ? filling_of(m[c]->value()) : std::nullopt;
            if (value != neutral || (neutral == 0 && shows_sign_of_zero(m.root(), *m[x], *value))) return {};
            return m[x];
          }};
}

/// How many binary digits of a whole number the type holds; 0 if it is not for numbers of 8 bits or more.
int digits_of(ElementType type) {
  if (is_half(type)) return type == ElementType::kFloat16 ? 11 : 8;
  if (!(kNumbers + kBools).contains(type)) return 0;
  int digits = 0;
  dispatch(kNumbers + kBools, type, [&]<class T>() { digits = std::numeric_limits<T>::digits; });
  return digits;
}

/// Whether every value of `from` is a value of `to`.
bool is_lossless(ElementType from, ElementType to) {
  if (digits_of(from) == 0 || digits_of(from) > digits_of(to)) return false;
  if (is_float(from)) return kFloats.contains(to);
  return is_float(to) || !kSignedIntegers.contains(from) || kSignedIntegers.contains(to);
}

struct Bounds {
  double low = -kInfinity;
  double high = kInfinity;
};

/// Of a Relu, or of a Clip of floats whose bounds are constant numbers in their proper order.
std::optional<Bounds> bounds_of(const Node& node) {
  if (!is_real(node.output())) return std::nullopt;
  if (node.is("Relu")) return Bounds{0, kInfinity};
  const std::optional<double> low = node.scalar(1, -kInfinity);
  const std::optional<double> high = node.scalar(2, kInfinity);
  return low && high && *low <= *high ? std::optional(Bounds{*low, *high}) : std::nullopt;
}

Edge* emit_clip(Builder& graph, Edge* x, Bounds bounds) {
  if (bounds.low == -kInfinity && bounds.high == kInfinity) return x;
  if (bounds.low == 0 && bounds.high == kInfinity) return graph.emit("Relu", {x});
  return graph.emit("Clip", {x, graph.scalar_like(bounds.low, x), graph.scalar_like(bounds.high, x)});
}

}  // namespace

SARDONYX_RULE(add_zero, .needs = {"Add|Sub"}) { return neutral_operand("Add|Sub", 0); }
SARDONYX_RULE(multiply_by_one, .needs = {"Mul|Div|Pow"}) { return neutral_operand("Mul|Div|Pow", 1); }

SARDONYX_RULE(few_variadic_inputs, .needs = {"Sum|Mean|Min|Max"}, .emits = "Add") {
  return {"VariadicSimplification", Stage::kSimplify, op("Sum|Mean|Min|Max"), [](Match& m) -> Replacement {
            const Node& node = m.root();
            if (node.inputs.size() == 1) return node.inputs[0];
            if (node.inputs.size() == 2 && node.is("Sum")) return m.emit("Add", node.inputs);
            return {};
          }};
}

// Only operands of one type reach the vector kernel and the fusions.
SARDONYX_RULE(exponent_in_type_of_base, .needs = {"Pow"}) {
  const Var x;
  const Scalar exponent;
  return {"ExponentConversion", Stage::kSimplify, op("Pow", x, exponent), [=](Match& m) -> Replacement {
            const ElementType type = m[x]->type.element;
            const double value = *m[exponent]->scalar();
            if (!is_real(m[x]) || m[exponent]->type.element == type) return {};
            if (std::abs(value) > 1 << 24 || static_cast<float>(value) != value) return {};
            const Shape& shape = m[exponent]->constant->shape();
            return m.emit("Pow", {m[x], m.reshape(m.scalar_like(value, m[x]), shape)});
          }};
}

SARDONYX_RULE(cast_to_own_type) {
  const Var x;
  return {"CastElimination", Stage::kSimplify, op("Cast", x), [=](Match& m) -> Replacement {
            if (m[x]->type.element != m.root().output()->type.element) return {};
            return m[x];
          }};
}

SARDONYX_RULE(cast_after_lossless_cast) {
  const Var x;
  const Term middle = shared(op("Cast", x));
  return {"CastChainElimination", Stage::kSimplify, op("Cast", middle), [=](Match& m) -> Replacement {
            const ElementType from = m[x]->type.element;
            const ElementType through = m[middle]->type.element;
            const ElementType to = m.root().output()->type.element;
            if (!is_lossless(from, through) || to == ElementType::kString) return {};
            // Arithmetic hands a half on unrounded, and only a float or a double takes it as it is.
            if (is_half(from) && !kFloats.contains(to) && !is_rounded(m[x])) return {};
            if (from == to) return m[x];
            // An integer that is out of range wraps, where a float may saturate.
            if (is_float(through) && !is_float(from) && is_integer(to) && !is_lossless(from, to)) return {};
            Attributes attributes = m.root().attributes;
            attributes.erase("implicit");  // That mark promises a float input.
            return m.emit("Cast", {m[x]}, std::move(attributes));
          }};
}

SARDONYX_RULE(dropout_at_inference, .needs = {"Dropout"}, .emits = "Expand|Shape") {
  return {"EliminateDropout", Stage::kSimplify, op("Dropout"), [](Match& m) -> Replacement {
            const Node& node = m.root();
            const bool trains = node.scalar(2, 0) != 0.0;
            if (trains && node.scalar(1, 0.5) != 0.0) return {};
            Edge* x = node.input(0);
            if (node.outputs.size() == 1 || !node.outputs[1]->is_used()) return x;
            Edge* kept = m.constant(scalar_tensor(ElementType::kBool, 1));
            return std::vector{x, m.emit("Expand", {kept, m.emit("Shape", {x})})};
          }};
}

SARDONYX_RULE(extreme_with_scalar, .needs = {"Min|Max"}, .emits = "Clip|Relu") {
  const Var x;
  const Scalar bound;
  return {"MinMaxToClip", Stage::kSimplify, op("Min|Max", x, bound), [=](Match& m) -> Replacement {
            const double value = *m[bound]->scalar();
            if (m.root().inputs.size() != 2 || !is_real(m[x])) return {};
            if (std::isnan(value) || !keeps_shape(m[x], m[bound])) return {};
            return emit_clip(m, m[x], m.root().is("Max") ? Bounds{.low = value} : Bounds{.high = value});
          }};
}

SARDONYX_RULE(clip_of_clip, .needs = {"Relu|Clip"}, .emits = "Relu") {
  const Var x;
  const Term first = op("Relu|Clip", x);
  return {"FuseReluClip", Stage::kSimplify, op("Relu|Clip", first), [=](Match& m) -> Replacement {
            const std::optional<Bounds> inner = bounds_of(m.node(first));
            const std::optional<Bounds> outer = bounds_of(m.root());
            if (!inner || !outer) return {};
            return emit_clip(m, m[x],
                             {std::clamp(inner->low, outer->low, outer->high),
                              std::clamp(inner->high, outer->low, outer->high)});
          }};
}

}  // namespace sardonyx
