// Activations that an exporter spelled out. Each is a polynomial in `x` and in one non-linear function of a
// polynomial in `x`. Comparing coefficients finds it however its sums and products are grouped.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "optimize/halves.h"
#include "optimize/rule.h"

namespace sardonyx {
namespace {

constexpr std::string_view kArithmetic = "Add|Sub|Mul|Div";
constexpr int kMostDepth = 6;

/// In two variables, `x` and `t`.
struct Polynomial {
  static constexpr int kTerms = 4;
  using InX = std::array<double, kTerms>;

  /// By the power of `t`, then of `x`.
  std::array<InX, 2> coefficients = {};
  /// Whether every constant in it could have been a float16, and so be a rough value of what was meant.
  bool is_coarse = true;

  static Polynomial term(double coefficient, int x_power = 0, int t_power = 0) {
    Polynomial result;
    result.coefficients[t_power][x_power] = coefficient;
    return result;
  }

  bool is(const InX& without_t, const InX& times_t = {}) const {
    const auto near = [&](double actual, double wanted) {
      // Simple numbers are exact in every type; the rest may have been written with four digits.
      const bool simple = wanted * 4 == std::round(wanted * 4);
      return std::abs(actual - wanted) <= std::abs(wanted) * (simple ? 1e-6 : is_coarse ? 1e-3 : 1e-4);
    };
    return std::ranges::equal(coefficients[0], without_t, near) &&
           std::ranges::equal(coefficients[1], times_t, near);
  }

  double constant() const { return coefficients[0][0]; }
  double slope() const { return coefficients[0][1]; }
  bool is_affine() const { return is({constant(), slope()}); }
};

Polynomial sum(Polynomial a, const Polynomial& b, double sign) {
  for (int t = 0; t < 2; ++t) {
    for (int x = 0; x < Polynomial::kTerms; ++x) a.coefficients[t][x] += sign * b.coefficients[t][x];
  }
  a.is_coarse = a.is_coarse && b.is_coarse;
  return a;
}

/// Nothing if its degree is too high.
std::optional<Polynomial> product(const Polynomial& a, const Polynomial& b) {
  constexpr int kTerms = Polynomial::kTerms;
  Polynomial result{.is_coarse = a.is_coarse && b.is_coarse};
  for (int i = 0; i < 2 * kTerms; ++i) {
    for (int j = 0; j < 2 * kTerms; ++j) {
      const double term = a.coefficients[i / kTerms][i % kTerms] * b.coefficients[j / kTerms][j % kTerms];
      if (term == 0) continue;
      const int t = i / kTerms + j / kTerms;
      const int x = i % kTerms + j % kTerms;
      if (t > 1 || x >= kTerms) return std::nullopt;
      result.coefficients[t][x] += term;
    }
  }
  return result;
}

bool is_arithmetic(const Node* node) {
  return node != nullptr && node->inferred && node->is_any("Mul|Add|Sub|Div|Pow|Neg");
}

/// The edge as a polynomial in the edges `x` and `t`, if it is one and has the shape of `x`.
std::optional<Polynomial> polynomial_of(const Edge* edge, const Edge* x, const Edge* t = nullptr,
                                        int depth = 0) {
  if (edge == x) return Polynomial::term(1, 1);
  if (edge == t) return Polynomial::term(1, 0, 1);
  if (const std::optional<double> value = edge->scalar()) {
    if (edge->type.rank() > std::max(x->type.rank(), 0) || !std::isfinite(*value)) return std::nullopt;
    Polynomial constant = Polynomial::term(*value);
    int exponent = 0;
    const double digits = std::ldexp(std::frexp(*value, &exponent), 11);
    constant.is_coarse = digits == std::round(digits);
    return constant;
  }
  const Node* node = edge->producer;
  if (depth == kMostDepth || !is_arithmetic(node)) return std::nullopt;
  const std::optional<Polynomial> a = polynomial_of(node->inputs[0], x, t, depth + 1);
  if (!a) return std::nullopt;
  if (node->is("Neg")) return sum({}, *a, -1);
  std::optional<Polynomial> b = polynomial_of(node->inputs[1], x, t, depth + 1);
  if (!b) return std::nullopt;
  if (node->is("Add") || node->is("Sub")) return sum(*a, *b, node->is("Add") ? 1 : -1);
  if (node->is("Mul")) return product(*a, *b);
  const double number = b->constant();
  if (!b->is({number}) || number == 0) return std::nullopt;
  if (node->is("Div")) {
    b->coefficients[0][0] = 1 / number;
    return product(*a, *b);
  }
  const std::optional<Polynomial> square = number == 2 || number == 3 ? product(*a, *a) : std::nullopt;
  return square && number == 3 ? product(*square, *a) : square;
}

/// A node of the operator that feeds `user` through arithmetic, and feeds nothing else.
const Node* find_core(const Node& user, std::string_view op, int depth = 0) {
  for (const Edge* input : user.inputs) {
    const Node* node = input->producer;
    if (node == nullptr || !node->inferred || !input->is_used_once()) continue;
    if (node->is(op)) return node;
    if (depth + 1 == kMostDepth || !is_arithmetic(node)) continue;
    if (const Node* core = find_core(*node, op, depth + 1)) return core;
  }
  return nullptr;
}

/// `whole(x, core(argument(x)))`
struct Spelling {
  Edge* x;
  const Node& core;
  Polynomial argument;
  Polynomial whole;
};

/// Gives what replaces the spelling, or null.
using Recognizer = Edge* (*)(Builder&, const Spelling&);

/// Tries as `x` each value that the core's argument is computed from, the nearest first.
Rule spelled_with(std::string_view name, std::string_view core_op, Recognizer recognize) {
  const auto rewrite = [=](Match& m) -> Replacement {
    // Doubles are left alone: their constants would have to be exact.
    if (!computes_in_float(m.root().output())) return {};
    const Node* core = find_core(m.root(), core_op);
    if (core == nullptr) return {};
    Edge* x = core->inputs[0];
    for (int depth = 0; depth <= kMostDepth; ++depth) {
      const std::optional<Polynomial> argument = polynomial_of(core->inputs[0], x);
      const std::optional<Polynomial> whole = polynomial_of(m.root().output(), x, core->output());
      if (Edge* result = argument && whole ? recognize(m, {x, *core, *argument, *whole}) : nullptr)
        return result;
      if (!is_arithmetic(x->producer)) break;
      x = x->producer->inputs[0]->constant ? x->producer->inputs.back() : x->producer->inputs[0];
    }
    return {};
  };
  return {name, Stage::kRecognize, op(kArithmetic), rewrite};
}

/// Whether the whole is `x (1 + core(argument)) / 2`, for an odd core. With erfc, both signs are flipped.
bool is_gelu(const Spelling& spelling, double linear, double cubic) {
  return std::ranges::any_of(std::array{1.0, -1.0}, [&](double sign) {
    return spelling.argument.is({0, sign * linear, 0, sign * cubic}) &&
           spelling.whole.is({0, 0.5}, {0, sign / 2});
  });
}

/// The upper bound of a Clip whose lower bound is 0.
std::optional<double> height_of(const Node& clip) {
  const std::optional<double> high = clip.scalar(2, INFINITY);
  return clip.scalar(1, NAN) == 0.0 && high > 0.0 && std::isfinite(*high) ? high : std::nullopt;
}

/// For `clip(argument, 0, height) / height`, with as much of the argument as only the Clip reads.
Edge* emit_hard_sigmoid(Builder& graph, const Node& clip, double height) {
  Edge* x = clip.inputs[0];
  Polynomial argument = Polynomial::term(1, 1);
  while (x->is_used_once() && is_arithmetic(x->producer)) {
    Edge* earlier = x->producer->inputs[0]->constant ? x->producer->inputs.back() : x->producer->inputs[0];
    const std::optional<Polynomial> longer = polynomial_of(clip.inputs[0], earlier);
    if (!longer || !longer->is_affine()) break;
    // A shift of the input, as opposed to the activation's own, would cost accuracy here.
    if (argument.constant() != 0 && longer->constant() != argument.constant()) break;
    x = earlier;
    argument = *longer;
  }
  if (argument.constant() != height / 2 || argument.slope() == 0) return nullptr;
  return graph.emit("HardSigmoid", {x},
                    {{"alpha", static_cast<float>(argument.slope() / height)}, {"beta", 0.5F}});
}

/// Whether `actual` is 1/6, or a rounded spelling of it.
bool is_one_sixth(double actual) { return std::abs(actual * 6 - 1) <= 3e-5 || actual == 0.1666259765625; }

/// Whether `factor` divides by `height`.
bool undoes(double factor, double height) {
  return height == 6 ? is_one_sixth(factor) : factor * height == 1;
}

}  // namespace

SARDONYX_RULE(gelu_with_erf, .needs = {"Erf", kArithmetic}, .emits = "Gelu") {
  return spelled_with("GeluFusion", "Erf", [](Builder& graph, const Spelling& s) -> Edge* {
    return is_gelu(s, 1 / std::numbers::sqrt2, 0) ? graph.emit("Gelu", {s.x}) : nullptr;
  });
}

SARDONYX_RULE(gelu_with_tanh, .needs = {"Tanh", kArithmetic}, .emits = "Gelu") {
  return spelled_with("FastGeluFusion", "Tanh", [](Builder& graph, const Spelling& s) -> Edge* {
    constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (!is_gelu(s, kScale, kScale * 0.044715)) return nullptr;
    return graph.emit("Gelu", {s.x}, {{"approximate", std::string("tanh")}});
  });
}

SARDONYX_RULE(swish, .needs = {"Sigmoid", kArithmetic}, .emits = "Swish") {
  return spelled_with("QuickGeluFusion", "Sigmoid", [](Builder& graph, const Spelling& s) -> Edge* {
    if (!s.argument.is({0, s.argument.slope()}) || !s.whole.is({}, {0, 1})) return nullptr;
    return graph.emit("Swish", {s.x}, {{"alpha", static_cast<float>(s.argument.slope())}});
  });
}

SARDONYX_RULE(hard_swish_with_hard_sigmoid, .needs = {"HardSigmoid", kArithmetic}, .emits = "HardSwish") {
  return spelled_with("HardSwishFusion", "HardSigmoid", [](Builder& graph, const Spelling& s) -> Edge* {
    const Attributes& attributes = s.core.attributes;
    if (!is_one_sixth(attributes.real("alpha", 0.2F)) || attributes.real("beta", 0.5F) != 0.5F)
      return nullptr;
    return s.argument.is({0, 1}) && s.whole.is({}, {0, 1}) ? graph.emit("HardSwish", {s.x}) : nullptr;
  });
}

SARDONYX_RULE(hard_swish_with_clip, .needs = {"Clip", kArithmetic}, .emits = "HardSwish") {
  return spelled_with("HardSwishFusion", "Clip", [](Builder& graph, const Spelling& s) -> Edge* {
    const double factor = s.whole.coefficients[1][1];
    if (height_of(s.core) != 6.0 || !s.argument.is({3, 1}) || !is_one_sixth(factor)) return nullptr;
    return s.whole.is({}, {0, factor}) ? graph.emit("HardSwish", {s.x}) : nullptr;
  });
}

SARDONYX_RULE(hard_sigmoid_scaled_after_clip, .needs = {"Clip", kArithmetic}, .emits = "HardSigmoid") {
  return spelled_with("HardSigmoidFusion", "Clip", [](Builder& graph, const Spelling& s) -> Edge* {
    const std::optional<double> height = height_of(s.core);
    const double factor = s.whole.coefficients[1][0];
    if (!height || !undoes(factor, *height) || !s.whole.is({}, {factor})) return nullptr;
    return emit_hard_sigmoid(graph, s.core, *height);
  });
}

SARDONYX_RULE(hard_sigmoid_scaled_before_clip, .needs = {"Clip", kArithmetic}, .emits = "HardSigmoid") {
  return {"HardSigmoidFusion", Stage::kRecognize, op("Clip", Var(), 0.0, 1.0), [](Match& m) -> Replacement {
            const bool is_float = computes_in_float(m.root().output());
            Edge* result = is_float ? emit_hard_sigmoid(m, m.root(), 1) : nullptr;
            return result != nullptr ? result : Replacement();
          }};
}

SARDONYX_RULE(mish, .needs = {"Softplus", "Tanh"}, .emits = "Mish") {
  const Var x;
  return {"MishFusion", Stage::kRecognize, x * op("Tanh", op("Softplus", x)),
          [=](Match& m) -> Replacement { return m.emit("Mish", {m[x]}); }};
}

}  // namespace sardonyx
