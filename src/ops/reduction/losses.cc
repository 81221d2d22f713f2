// Classification losses.

#include "graph/builder.h"
#include "graph/op.h"
#include "ops/kept_types.h"

namespace sardonyx {
namespace {

struct NegativeLogLikelihoodLoss {
  enum class Summary { kNone, kSum, kMean };
  Summary summary;
  std::optional<int64_t> ignored;

  explicit NegativeLogLikelihoodLoss(const Attributes& attributes)
      : summary(attributes.choice("reduction", {"none", "sum", "mean"}, Summary::kMean)) {
    if (attributes.has("ignore_index")) ignored = attributes.integer("ignore_index");
  }

  void infer(Inference& node) const {
    node.require_type(0, kFloats);
    node.require_type(1, kIndices);
    node.require_same_type(0, 2);
    node.set_shape(0, summary == Summary::kNone ? node.shape(1) : Dims{});
    const Dims& input = node.shape(0);
    require(input.size() >= 2, "the input needs a batch and a class axis, but has the shape {}", input);
    const Dims& target = node.shape(1, node.rank(0) - 1);
    for (size_t i = 0; i < target.size(); ++i)
      unify(target[i], input[i == 0 ? 0 : i + 1], "the sizes of input and target");
    if (node.has_input(2)) unify(node.shape(2, 1)[0], input[1], "the numbers of weights and classes");
  }

  void run(const Args& args) const {
    const AxisView view = view_around(args.input(0).shape(), 1);
    const Tensor& targets = args.input(1);
    dispatch_kept(kFloats, args.input(0).type(), [&]<class T>() {
      const T* x = args.in<T>(0);
      const T* weights = args.optional_in<T>(2);
      T* y = args.out<T>(0);
      double total = 0;
      double total_weight = 0;
      for (int64_t i = 0; i < targets.size(); ++i) {
        const int64_t target =
            targets.type() == ElementType::kInt32 ? targets.data<int32_t>()[i] : targets.data<int64_t>()[i];
        T loss = 0;
        if (target != ignored) {
          require(target >= 0 && target < view.length, "the target {} is not one of {} classes", target,
                  view.length);
          const T weight = weights != nullptr ? weights[target] : 1;
          loss = -x[(i / view.inner * view.length + target) * view.inner + i % view.inner] * weight;
          total += loss;
          total_weight += weight;
        }
        if (summary == Summary::kNone) y[i] = loss;
      }
      if (summary != Summary::kNone)
        *y = static_cast<T>(summary == Summary::kMean ? total / total_weight : total);
    });
  }
};

std::vector<Edge*> expand_softmax_cross_entropy_loss(Builder& graph, const Node& node) {
  std::vector<Edge*> inputs = node.inputs;
  inputs[0] = graph.emit("LogSoftmax", {inputs[0]}, {{"axis", int64_t{1}}});
  return {graph.emit("NegativeLogLikelihoodLoss", inputs, node.attributes), inputs[0]};
}

}  // namespace

SARDONYX_OP(onnx, NegativeLogLikelihoodLoss, NegativeLogLikelihoodLoss, .inputs = {2, 3});
SARDONYX_OP(onnx, SoftmaxCrossEntropyLoss, Composite<expand_softmax_cross_entropy_loss>, .inputs = {2, 3},
            .outputs = {1, 2});

}  // namespace sardonyx
