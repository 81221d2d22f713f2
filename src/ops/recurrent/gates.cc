// The gates around linear attention and shared experts. They become standard operators, which the fusions
// know.

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

std::vector<Edge*> expand_linear_attention_gate(Builder& graph, const Node& node) {
  enum Input { kDecay, kBias, kFactor, kRate };
  require(node.outputs.size() < 2 || !node.outputs[1]->is_used() || node.input(kRate) != nullptr,
          "the output beta needs the input b");
  Edge* shifted = graph.emit("Add", {graph.cast(node.input(kDecay), ElementType::kFloat), node.input(kBias)});
  Edge* decay = graph.emit("Mul", {graph.emit("Softplus", {shifted}), node.input(kFactor)});
  return {graph.emit("CastLike", {decay, node.input(kDecay)}),
          node.input(kRate) != nullptr ? graph.emit("Sigmoid", {node.input(kRate)}) : nullptr};
}

/// Normalises each run of as many features as the scale has.
std::vector<Edge*> expand_gated_rms_norm(Builder& graph, const Node& node) {
  enum Input { kX, kScale, kGate };
  enum class Function { kSilu, kSwish, kSigmoid };
  const Function function =
      node.attributes.choice("activation", {"silu", "swish", "sigmoid"}, Function::kSilu);
  Edge* x = node.input(kX);
  Edge* size = graph.emit("Shape", {node.input(kScale)});
  Edge* runs = graph.emit("Div", {graph.emit("Shape", {x}, {{"start", int64_t{-1}}}), size});
  Edge* in_runs = graph.emit("Concat", {graph.emit("Shape", {x}, {{"end", int64_t{-1}}}), runs, size},
                             {{"axis", int64_t{0}}});
  const auto reshaped = [&](Edge* value, Edge* shape) {
    return graph.emit("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
  };
  Edge* norm = graph.emit("RMSNormalization", {reshaped(x, in_runs), node.input(kScale)},
                          {{"epsilon", node.attributes.real("epsilon", 1e-5F)}});
  Edge* gate = graph.emit(function == Function::kSigmoid ? "Sigmoid" : "Swish", {node.input(kGate)});
  return {graph.emit("Mul", {reshaped(norm, graph.emit("Shape", {x})), gate})};
}

std::vector<Edge*> expand_gated_add(Builder& graph, const Node& node) {
  enum Input { kX, kY, kGate, kGateWeights };
  Edge* gate = node.input(kGate);
  if (Edge* weights = node.input(kGateWeights))
    gate = graph.emit("Sigmoid", {graph.emit("MatMul", {gate, weights})});
  return {graph.emit("Add", {node.input(kX), graph.emit("Mul", {node.input(kY), gate})})};
}

}  // namespace

SARDONYX_OP(microsoft, LinearAttentionGate, Composite<expand_linear_attention_gate>, .inputs = {3, 4},
            .outputs = {1, 2});
SARDONYX_OP(microsoft, GatedRMSNorm, Composite<expand_gated_rms_norm>, .inputs = {3, 3});
SARDONYX_OP(microsoft, GatedAdd, Composite<expand_gated_add>, .inputs = {3, 4});

}  // namespace sardonyx
