#include "ops/experts/mixture.h"

#include <algorithm>
#include <limits>

#include "kernels/gemm/matrix_vector.h"
#include "ops/required_shape.h"

namespace sardonyx {

Mixture::Mixture(const Attributes& attributes, const Inputs& inputs, Router::Softmax softmax)
    : inputs_(inputs),
      router_(attributes, softmax),
      function_(attributes.choice("activation_type",
                                  {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"},
                                  Function::kRelu)),
      interleaves_(attributes.integer("swiglu_fusion", 0) != 2),
      alpha_(attributes.real("activation_alpha", 1)),
      beta_(attributes.real("activation_beta", 0)),
      limit_(attributes.real("swiglu_limit", std::numeric_limits<float>::infinity())),
      limits_result_(attributes.flag("swiglu_limit_after_activation")) {
  const int64_t fusion = attributes.integer("swiglu_fusion", 0);
  require(fusion >= 0 && fusion <= 2, "swiglu_fusion must be 0, 1 or 2, but is {}", fusion);
}

Mixture::Extent Mixture::extent(const Sizes& sizes, Layer layer, bool has_up) const {
  if (layer == kDown) return {sizes.inner, sizes.hidden};
  return {sizes.hidden, is_gated() && !has_up ? 2 * sizes.inner : sizes.inner};
}

Dim Mixture::infer_hidden(Inference& node) const {
  node.require_type(kX, Types<float>{});
  for (const int input : {kLogits, inputs_.mixing_weights}) node.require_same_type(kX, input);
  for (const int input : inputs_.biases) node.require_same_type(kX, input);
  const Dims& x = node.shape(kX);
  require(x.size() == 2 || x.size() == 3, "the input must have rank 2 or 3, but has the shape {}", x);
  require(x.back() != 0, "the input has no features");
  node.set_shape(0, x);
  return x.back();
}

void Mixture::check(const Inference& node, const Sizes& sizes, const std::array<int, 3>& bits) const {
  const Dims& x = node.shape(kX);
  unify(x.back(), sizes.hidden, "the features of the input and of the experts");
  require(sizes.hidden > 0 && sizes.inner > 0, "the experts are empty");
  require(router_.choices() <= sizes.experts, "k is {}, but there are {} experts", router_.choices(),
          sizes.experts);
  const Dims scores = {product(x, 0, x.size() - 1), sizes.experts};
  require_shape(node, kLogits, "router_probs", scores);
  require_shape(node, inputs_.mixing_weights, "router_weights", scores);
  const bool has_up = node.has_input(inputs_.weights[kUp]);
  require(has_up || !node.has_input(inputs_.biases[kUp]), "fc3 has a bias, but no weights");
  const std::span layers = std::span(kLayers).first(has_up ? 3 : 2);
  const auto shape_of = [&](Layer layer) {
    const auto [depth, columns] = extent(sizes, layer, has_up);
    return Dims{sizes.experts, columns, ceil_div(checked_multiply(depth, bits[layer]), 8)};
  };
  // Older models name each layer's two sizes the other way round, for the same bytes.
  const bool is_older = std::ranges::all_of(layers, [&](Layer layer) {
    const Dims& given = node.shape(inputs_.weights[layer], 3);
    return given[0] == sizes.experts && given[1] == extent(sizes, layer, has_up).depth &&
           product(given) == product(shape_of(layer));
  });
  for (const Layer layer : layers) {
    const Dims shape = shape_of(layer);
    if (!is_older) require_shape(node, inputs_.weights[layer], "the experts' weights", shape);
    require_shape(node, inputs_.biases[layer], "the experts' bias", {sizes.experts, shape[1]});
  }
}

/// For one token. `up` is null unless it has a layer of its own.
void Mixture::activate(float* first, const float* up, float* out, int64_t inner) const {
  using Kind = kernels::Activation::Kind;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float* gate = first;
  if (is_gated() && up == nullptr && interleaves_) {
    for (int64_t i = 0; i < inner; ++i) {
      out[i] = first[2 * i];
      first[i] = first[2 * i + 1];
    }
    gate = out;
    up = first;
  } else if (is_gated() && up == nullptr) {
    up = first + inner;
  }
  if (function_ == Function::kSwiGlu) {
    kernels::activate({Kind::kClip, -kInfinity, limits_result_ ? kInfinity : limit_}, gate, out, inner);
    kernels::activate({Kind::kSwish, alpha_}, out, out, inner);
    const float most = limits_result_ ? limit_ : kInfinity;
    for (int64_t i = 0; i < inner; ++i)
      out[i] = std::min(out[i], most) * (std::min(std::max(up[i], -limit_), limit_) + beta_);
    return;
  }
  const kernels::Activation activation = function_ == Function::kIdentity ? kernels::Activation{}
                                         : function_ == Function::kSilu ? kernels::Activation{Kind::kSwish, 1}
                                         : function_ == Function::kGelu || function_ == Function::kGeGlu
                                             ? kernels::Activation{Kind::kGeluTanh}
                                             : kernels::Activation::relu();
  kernels::activate(activation, gate, out, inner);
  if (function_ == Function::kSquaredRelu) std::transform(out, out + inner, out, out, std::multiplies());
  if (up != nullptr) std::transform(out, out + inner, up, out, std::multiplies());
}

void Mixture::run_expert(const Args& args, const Sizes& sizes, std::span<const Route> routes,
                         const Multiply& multiply) const {
  Workspace& workspace = args.workspace();
  const ScratchScope scope(workspace);
  const int64_t expert = routes.front().expert;
  const int64_t rows = std::ssize(routes);
  const int64_t hidden = sizes.hidden;
  const bool has_up = args.has_input(inputs_.weights[kUp]);
  const auto project = [&](Layer layer, const float* from) {
    const int64_t columns = extent(sizes, layer, has_up).columns;
    const float* biases = args.optional_in<float>(inputs_.biases[layer]);
    float* to = workspace.scratch<float>(checked_multiply(rows, columns));
    const ScratchScope of_product(workspace);
    multiply(layer, expert, rows, from, to, {biases != nullptr ? biases + expert * columns : nullptr});
    return to;
  };

  float* tokens = workspace.scratch<float>(rows * hidden);
  workspace.parallel_ranges(rows, hidden / 4 + 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      std::copy_n(args.in<float>(kX) + routes[i].token * hidden, hidden, tokens + i * hidden);
  });
  float* first = project(kFirst, tokens);
  const float* up = has_up ? project(kUp, tokens) : nullptr;
  const int64_t first_columns = extent(sizes, kFirst, has_up).columns;
  float* activated = workspace.scratch<float>(rows * sizes.inner);
  workspace.parallel_ranges(rows, 6 * sizes.inner, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      activate(first + i * first_columns, has_up ? up + i * sizes.inner : nullptr,
               activated + i * sizes.inner, sizes.inner);
    }
  });
  const float* results = project(kDown, activated);
  // A token chooses an expert once, so no two of these write to one row.
  workspace.parallel_ranges(rows, hidden / 2 + 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      kernels::blend_row(1, routes[i].weight, results + i * hidden,
                         args.out<float>(0) + routes[i].token * hidden, hidden);
  });
}

void Mixture::run(const Args& args, const Sizes& sizes, const Multiply& multiply) const {
  const RouterScores scores = {args.input(kLogits).shape()[0], sizes.experts, args.in<float>(kLogits),
                               args.optional_in<float>(inputs_.mixing_weights)};
  const std::span<const Route> routes = router_.route(scores, args.workspace());
  std::fill_n(args.out<float>(0), args.output(0).size(), 0.0F);
  for (auto first = routes.begin(); first != routes.end();) {
    args.workspace().check_stop();
    const auto last = std::ranges::upper_bound(first, routes.end(), first->expert, {}, &Route::expert);
    run_expert(args, sizes, {first, last}, multiply);
    first = last;
  }
}

double Mixture::flops(const Args& args, const Sizes& sizes) const {
  const int layers = is_gated() || args.has_input(inputs_.weights[kUp]) ? 3 : 2;
  return 2.0 * layers * static_cast<double>(args.output(0).size()) *
         static_cast<double>(router_.choices() * sizes.inner);
}

}  // namespace sardonyx
