#include "ops/recurrent/cell.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "kernels/vector/recurrent.h"

namespace sardonyx {
namespace {

using enum kernels::Activation::Kind;
using Given = const kernels::Activation&;

constexpr GateFunction kFunctions[] = {
    {"relu", [](double x, Given) { return std::max(x, 0.0); }, kernels::Activation::relu()},
    {"tanh", [](double x, Given) { return std::tanh(x); }, {kTanh}},
    {"sigmoid", [](double x, Given) { return 1 / (1 + std::exp(-x)); }, {kSigmoid}},
    {"affine", [](double x, Given p) { return p.alpha * x + p.beta; }, {kIdentity, 1, 0}, 2},
    {"leakyrelu", [](double x, Given p) { return x < 0 ? p.alpha * x : x; }, {kLeakyRelu, 0.01F}, 1},
    {"thresholdedrelu", [](double x, Given p) { return x < p.alpha ? 0 : x; }, {kIdentity, 1}, 1},
    {"scaledtanh", [](double x, Given p) { return p.alpha * std::tanh(p.beta * x); }, {kIdentity, 1, 1}, 2},
    {"hardsigmoid",
     [](double x, Given p) { return std::clamp(p.alpha * x + p.beta, 0.0, 1.0); },
     {kHardSigmoid, 0.2F, 0.5F},
     2},
    {"elu", [](double x, Given p) { return x < 0 ? p.alpha * std::expm1(x) : x; }, {kIdentity, 1}, 1},
    {"softsign", [](double x, Given) { return x / (1 + std::abs(x)); }},
    {"softplus", [](double x, Given) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
};

const GateFunction& function_named(const std::string& name) {
  for (const GateFunction& function : kFunctions) {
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
    GateFunction& function = functions.emplace_back(function_named(name));
    if (function.parameter_count > 0 && alpha != alphas.end()) function.activation.alpha = *alpha++;
    if (function.parameter_count > 1 && beta != betas.end()) function.activation.beta = *beta++;
  }
  return functions;
}

template <class T>
void apply_function(const GateFunction& function, const T* in, T* out, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    if (function.activation.kind != kIdentity) return kernels::activate(function.activation, in, out, count);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(function.exact(in[i], function.activation));
}

}  // namespace

RecurrentCell::RecurrentCell(CellKind kind, const Attributes& attributes)
    : kind_(kind),
      linear_before_reset_(attributes.flag("linear_before_reset")),
      couples_gates_(attributes.flag("input_forget")) {
  functions_.fill(function_named("tanh"));
  if (kind != CellKind::kRnn) functions_[0] = function_named("sigmoid");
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
  return !clip_ && !couples_gates_ && functions_[0].activation.kind == kSigmoid &&
         functions_[1].activation.kind == kTanh && functions_[2].activation.kind == kTanh;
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
