#include "ops/recurrent/cell.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "kernels/vector/activation.h"
#include "kernels/vector/recurrent.h"

namespace sardonyx {
namespace {

using Kind = GateFunction::Kind;

struct NamedFunction {
  std::string_view name;
  int parameter_count;
  GateFunction with_defaults;
};

constexpr NamedFunction kFunctions[] = {
    {"relu", 0, {Kind::kRelu}},
    {"tanh", 0, {Kind::kTanh}},
    {"sigmoid", 0, {Kind::kSigmoid}},
    {"affine", 2, {Kind::kAffine, 1, 0}},
    {"leakyrelu", 1, {Kind::kLeakyRelu, 0.01F}},
    {"thresholdedrelu", 1, {Kind::kThresholdedRelu, 1}},
    {"scaledtanh", 2, {Kind::kScaledTanh, 1, 1}},
    {"hardsigmoid", 2, {Kind::kHardSigmoid, 0.2F, 0.5F}},
    {"elu", 1, {Kind::kElu, 1}},
    {"softsign", 0, {Kind::kSoftsign}},
    {"softplus", 0, {Kind::kSoftplus}},
};

const NamedFunction& function_named(const std::string& name) {
  for (const NamedFunction& function : kFunctions) {
    const auto same_letter = [](unsigned char a, char b) { return std::tolower(a) == b; };
    if (std::ranges::equal(name, function.name, same_letter)) return function;
  }
  fail("'{}' is no activation of a recurrent layer", name);
}

/// Each function takes the next of the listed parameters, if it has any use for one.
std::vector<GateFunction> listed_functions(const Attributes& attributes) {
  const std::vector<float>& alphas = attributes.reals("activation_alpha");
  const std::vector<float>& betas = attributes.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : attributes.texts("activations")) {
    const NamedFunction& named = function_named(name);
    GateFunction& function = functions.emplace_back(named.with_defaults);
    if (named.parameter_count > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (named.parameter_count > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

double evaluate(const GateFunction& function, double x) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  switch (function.kind) {
    case Kind::kRelu:
      return std::max(x, 0.0);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x < alpha ? 0 : x;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::abs(x));
    case Kind::kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

std::optional<kernels::Activation> vectorised(const GateFunction& function) {
  using kernels::Activation;
  switch (function.kind) {
    case Kind::kRelu:
      return Activation::relu();
    case Kind::kTanh:
      return Activation{Activation::Kind::kTanh};
    case Kind::kSigmoid:
      return Activation{Activation::Kind::kSigmoid};
    case Kind::kLeakyRelu:
      return Activation{Activation::Kind::kLeakyRelu, function.alpha};
    case Kind::kHardSigmoid:
      return Activation{Activation::Kind::kHardSigmoid, function.alpha, function.beta};
    default:
      return {};
  }
}

template <class T>
void apply_function(const GateFunction& function, const T* in, T* out, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    if (const auto activation = vectorised(function)) return kernels::activate(*activation, in, out, count);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(evaluate(function, in[i]));
}

}  // namespace

RecurrentCell::RecurrentCell(CellKind kind, const Attributes& attributes)
    : kind_(kind),
      linear_before_reset_(attributes.flag("linear_before_reset")),
      couples_gates_(attributes.flag("input_forget")) {
  if (kind != CellKind::kRnn) functions_[0].kind = Kind::kSigmoid;
  if (attributes.has("clip")) clip_ = attributes.real("clip");
  require(clip_.value_or(1) > 0, "clip must be positive, but is {}", clip_.value_or(1));
}

std::vector<RecurrentCell> RecurrentCell::for_directions(CellKind kind, const Attributes& attributes,
                                                         int directions) {
  std::vector<RecurrentCell> cells(directions, RecurrentCell(kind, attributes));
  const std::vector<GateFunction> functions = listed_functions(attributes);
  if (functions.empty()) return cells;
  const int64_t each = kind == CellKind::kLstm ? 3 : kind == CellKind::kGru ? 2 : 1;
  // RNN's default lists two, whatever the direction.
  require(std::ssize(functions) == each * directions || std::ssize(functions) == each * 2,
          "{} activations are needed, but {} are listed", each * directions, functions.size());
  for (int i = 0; i < directions; ++i) {
    std::copy_n(functions.begin() + i * each, each, cells[i].functions_.begin());
  }
  return cells;
}

bool RecurrentCell::has_tuned_kernel() const {
  return !clip_ && !couples_gates_ && functions_[0].kind == Kind::kSigmoid &&
         functions_[1].kind == Kind::kTanh && functions_[2].kind == Kind::kTanh;
}

template <class T>
T* RecurrentCell::open_gate(const CellStep<T>& step, int gate, const GateFunction& function,
                            const T* factors) const {
  T* sums = step.input + gate * step.size;
  const T* recurrent = step.recurrent + gate * step.size;
  for (int64_t i = 0; i < step.size; ++i) {
    sums[i] += factors != nullptr ? factors[i] * recurrent[i] : recurrent[i];
    if (clip_) sums[i] = std::clamp<T>(sums[i], -*clip_, *clip_);
  }
  apply_function(function, sums, sums, step.size);
  return sums;
}

template <class T>
void RecurrentCell::reset(const CellStep<T>& step) const {
  if constexpr (std::is_same_v<T, float>) {
    if (has_tuned_kernel()) {
      return kernels::gru_reset(step.input, step.recurrent, step.hidden, step.memory, step.size);
    }
  }
  const T* reset = open_gate(step, 1, functions_[0]);
  for (int64_t i = 0; i < step.size; ++i) step.memory[i] = reset[i] * step.hidden[i];
}

template <class T>
void RecurrentCell::advance_gru(const CellStep<T>& step) const {
  if constexpr (std::is_same_v<T, float>) {
    if (has_tuned_kernel()) {
      return kernels::gru_step(step.input, step.recurrent, linear_before_reset_, step.hidden, step.size);
    }
  }
  const T* keep = open_gate(step, 0, functions_[0]);
  const T* reset = linear_before_reset_ ? open_gate(step, 1, functions_[0]) : nullptr;
  const T* candidate = open_gate(step, 2, functions_[1], reset);
  for (int64_t i = 0; i < step.size; ++i) {
    step.hidden[i] = (1 - keep[i]) * candidate[i] + keep[i] * step.hidden[i];
  }
}

template <class T>
void RecurrentCell::advance_lstm(const CellStep<T>& step) const {
  if constexpr (std::is_same_v<T, float>) {
    if (has_tuned_kernel() && step.peepholes == nullptr) {
      return kernels::lstm_step(step.input, step.recurrent, step.memory, step.hidden, step.size);
    }
  }
  const auto peeping_gate = [&](int gate) {
    for (int64_t i = 0; step.peepholes != nullptr && i < step.size; ++i) {
      step.input[gate * step.size + i] += step.peepholes[gate * step.size + i] * step.memory[i];
    }
    return open_gate(step, gate, functions_[0]);
  };
  const T* admit = peeping_gate(0);
  const T* keep = couples_gates_ ? nullptr : peeping_gate(2);
  const T* candidate = open_gate(step, 3, functions_[1]);
  for (int64_t i = 0; i < step.size; ++i) {
    step.memory[i] = (keep != nullptr ? keep[i] : 1 - admit[i]) * step.memory[i] + admit[i] * candidate[i];
  }
  const T* emit = peeping_gate(1);
  apply_function(functions_[2], step.memory, step.hidden, step.size);
  for (int64_t i = 0; i < step.size; ++i) step.hidden[i] *= emit[i];
}

template <class T>
void RecurrentCell::advance(const CellStep<T>& step) const {
  if (kind_ == CellKind::kLstm) return advance_lstm(step);
  if (kind_ == CellKind::kGru) return advance_gru(step);
  std::copy_n(open_gate(step, 0, functions_[0]), step.size, step.hidden);
}

template void RecurrentCell::reset(const CellStep<float>&) const;
template void RecurrentCell::reset(const CellStep<double>&) const;
template void RecurrentCell::advance(const CellStep<float>&) const;
template void RecurrentCell::advance(const CellStep<double>&) const;

}  // namespace sardonyx
