#include "ops/experts/router.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sardonyx {
namespace {

/// SparseMixer's weight for the best expert that is not taken: a softmax over those within 2% of it.
float sparse_mixer_weight(std::span<const float> logits, const bool* is_taken, float best) {
  constexpr float kReach = 0.02F;
  float sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (!is_taken[i] && !(best - logits[i] > kReach * std::max(std::abs(logits[i]), best)))
      sum += std::exp(logits[i] - best);
  }
  return 1 / sum;
}

}  // namespace

Router::Router(const Attributes& attributes, Softmax softmax)
    : choices_(attributes.integer("k", 1)),
      softmax_(softmax),
      normalizes_(attributes.flag("normalize_routing_weights")),
      mixes_sparsely_(attributes.flag("use_sparse_mixer")) {
  require(choices_ > 0, "k must be positive, but is {}", choices_);
}

void Router::route_token(const RouterScores& scores, int64_t token, bool* is_taken,
                         std::span<Route> routes) const {
  const std::span logits(scores.logits + token * scores.experts, scores.experts);
  std::fill_n(is_taken, scores.experts, false);
  const float peak = std::ranges::max(logits);
  float total = 0;
  for (Route& route : routes) {
    int64_t best = -1;
    for (int64_t i = 0; i < scores.experts; ++i) {
      if (!is_taken[i] && (best < 0 || logits[i] >= logits[best])) best = i;
    }
    route = {token, best,
             scores.weights != nullptr ? scores.weights[token * scores.experts + best]
             : mixes_sparsely_         ? sparse_mixer_weight(logits, is_taken, logits[best])
                                       : std::exp(logits[best] - peak)};
    is_taken[best] = true;
    total += route.weight;
  }
  if (scores.weights != nullptr ? !normalizes_ : mixes_sparsely_) return;
  if (!normalizes_ && softmax_ == Softmax::kOverAll) {
    total = 0;
    for (const float logit : logits) total += std::exp(logit - peak);
  }
  for (Route& route : routes) route.weight = total != 0 ? route.weight / total : 0;
}

std::span<const Route> Router::route(const RouterScores& scores, Workspace& workspace) const {
  const int64_t count = scores.tokens * choices_;
  const std::span by_token(workspace.scratch<Route>(count), count);
  workspace.parallel_ranges(
      scores.tokens, scores.experts * (2 * choices_ + 20), [&](int64_t begin, int64_t end, Workspace& local) {
        auto* is_taken = local.scratch<bool>(scores.experts);
        for (int64_t token = begin; token < end; ++token)
          route_token(scores, token, is_taken, by_token.subspan(token * choices_, choices_));
      });
  const std::span next(workspace.scratch<int64_t>(scores.experts), scores.experts);
  std::ranges::fill(next, 0);
  for (const Route& route : by_token) ++next[route.expert];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  const std::span by_expert(workspace.scratch<Route>(count), count);
  for (const Route& route : by_token) by_expert[next[route.expert]++] = route;
  return by_expert;
}

}  // namespace sardonyx
