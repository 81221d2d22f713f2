// MoEGroupRouter: DeepSeek-V3's choice of experts, from the best groups of them alone.

#include <limits>

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

enum Input { kLogits, kBias, kProjection };

struct GroupRouter {
  int64_t chosen;
  int64_t groups;
  int64_t chosen_groups;
  /// How many of a group's best experts make up its score.
  int64_t counted;
  float unchosen_score;

  explicit GroupRouter(const Attributes& attributes)
      : chosen(attributes.integer("top_k")),
        groups(attributes.integer("n_group", 1)),
        chosen_groups(attributes.integer("topk_group", 1)),
        counted(attributes.integer("group_topk", 2)),
        unchosen_score(attributes.real("router_sentinel", -10000)) {
    require(chosen > 0 && counted > 0, "top_k and group_topk must be positive");
    require(chosen_groups > 0 && chosen_groups <= groups, "topk_group must be from 1 to n_group, but is {}",
            chosen_groups);
  }

  /// Whether each element is among the `count` largest of its row.
  static Edge* among_best(Builder& graph, Edge* scores, int64_t count) {
    Edge* best = graph.emit_many("TopK", {scores, graph.ints({count})}, 2)[1];
    const auto flags = [&](Edge* like, double value) {
      return graph.emit(
          "Expand", {graph.constant(scalar_tensor(ElementType::kBool, value)), graph.emit("Shape", {like})});
    };
    return graph.emit("ScatterElements", {flags(scores, 0), best, flags(best, 1)}, {{"axis", int64_t{1}}});
  }

  std::vector<Edge*> expand(Builder& graph, const Node& node) const {
    const std::optional<Dims>& biases = node.input(kBias)->type.shape;
    if (!biases) throw NotKnown{};
    require(biases->size() == 1, "expert_bias must be a list, but has the shape {}", *biases);
    const int64_t experts = biases->front().number();
    const int64_t size = experts / groups;
    require(experts % groups == 0 && chosen <= chosen_groups * size,
            "{} of {} experts cannot be chosen from {} of {} equal groups", chosen, experts, chosen_groups,
            groups);
    const bool chooses = node.outputs.size() == 1;
    require(chooses ? node.input(kProjection) == nullptr : !node.outputs[0]->is_used() && groups == 1,
            "it gives either router_probs, without projection_weight, or the two full scores of one group");

    const auto number = [&](double value) {
      return graph.constant(scalar_tensor(ElementType::kFloat, value));
    };
    Edge* logits = graph.emit("Flatten", {graph.cast(node.input(kLogits), ElementType::kFloat)},
                              {{"axis", int64_t{-1}}});
    if (Edge* projection = node.input(kProjection))
      logits =
          graph.emit("Gemm", {logits, graph.cast(projection, ElementType::kFloat)}, {{"transB", int64_t{1}}});
    Edge* weights = graph.emit("Sigmoid", {graph.reshape(logits, {0, experts})});
    Edge* scores = graph.emit("Add", {weights, node.input(kBias)});
    if (!chooses) return {nullptr, scores, weights};

    if (chosen_groups < groups) {
      Edge* grouped = graph.reshape(scores, {0, groups, size});
      Edge* best = graph.emit_many("TopK", {grouped, graph.ints({std::min(counted, size)})}, 2)[0];
      Edge* sums = graph.emit("ReduceSum", {best, graph.ints({2})}, {{"keepdims", int64_t{0}}});
      Edge* kept = graph.emit("Unsqueeze", {among_best(graph, sums, chosen_groups), graph.ints({2})});
      scores =
          graph.reshape(graph.emit("Where", {kept, grouped, number(-std::numeric_limits<float>::infinity())}),
                        {0, experts});
    }
    Edge* logarithms = graph.emit("Log", {graph.emit("Max", {weights, number(1e-20)})});
    Edge* routed =
        graph.emit("Where", {among_best(graph, scores, chosen), logarithms, number(unchosen_score)});
    return {graph.emit("CastLike", {routed, node.input(kLogits)})};
  }
};

}  // namespace

SARDONYX_OP(microsoft, MoEGroupRouter, GroupRouter, .inputs = {2, 3}, .outputs = {1, 3});

}  // namespace sardonyx
