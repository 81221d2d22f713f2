#pragma once

#include <span>

#include "base/workspace.h"
#include "graph/attributes.h"

namespace sardonyx {

/// A token's choice of an expert, and the share of that expert's result that it takes.
struct Route {
  int64_t token;
  int64_t expert;
  float weight;
};

/// A row for each token and a column for each expert.
struct RouterScores {
  int64_t tokens;
  int64_t experts;
  const float* logits;
  /// If set, these weigh the experts that the logits choose.
  const float* weights;
};

class Router {
 public:
  /// Over which experts, unless the node asks for weights that add up to 1. ONNX Runtime's QMoE takes only
  /// the chosen, unless its weights are prepacked.
  enum class Softmax { kOverAll, kOverChosen };

  Router(const Attributes& attributes, Softmax softmax);

  int64_t choices() const { return choices_; }
  /// The routes, in scratch memory, ordered by expert and then by token.
  std::span<const Route> route(const RouterScores& scores, Workspace& workspace) const;

 private:
  void route_token(const RouterScores& scores, int64_t token, bool* is_taken, std::span<Route> routes) const;

  int64_t choices_;
  Softmax softmax_;
  bool normalizes_;
  bool mixes_sparsely_;
};

}  // namespace sardonyx
