// QMoE: a mixture of experts whose weights have 2 to 8 bits.

#include "graph/op.h"
#include "ops/experts/mixture.h"
#include "ops/experts/quantized_layer.h"

namespace sardonyx {
namespace {

class QMoE {
 public:
  explicit QMoE(const Attributes& attributes)
      : mixture_(attributes, kInputs,
                 attributes.integer("weights_prepacked", -1) == 1 ? Router::Softmax::kOverAll
                                                                  : Router::Softmax::kOverChosen),
        layers_{{{attributes, "fc1_expert_weight_bits", kLayerInputs[0]},
                 {attributes, "fc2_expert_weight_bits", kLayerInputs[1]},
                 {attributes, "fc3_expert_weight_bits", kLayerInputs[2]}}},
        may_round_(attributes.integer("accuracy_level", 0) == 4) {}

  void infer(Inference& node) const {
    // The weights come first, since they are packed even if nothing is known of the input.
    const Mixture::Sizes sizes = sizes_of(layers_[Mixture::kDown].check(node));
    const bool has_up = node.has_input(kInputs.weights[Mixture::kUp]);
    for (const Mixture::Layer layer : {Mixture::kFirst, Mixture::kUp}) {
      if (layer == Mixture::kUp && !has_up) continue;
      const QuantizedLayer::Sizes given = layers_[layer].check(node);
      const Mixture::Extent extent = mixture_.extent(sizes, layer, has_up);
      unify(given.columns, extent.columns, "the columns of the scales and of the layer");
      unify(given.depth, extent.depth, "the codes in a column and the experts' features");
    }
    mixture_.infer_hidden(node);
    mixture_.check(node, sizes, {layers_[0].bits(), layers_[1].bits(), layers_[2].bits()});
  }

  void prepare(Preparation& preparation) {
    // Unless all these are known, the shape rule has not checked the weights.
    for (const QuantizedLayer::Inputs& layer : kLayerInputs) {
      for (const int input : {layer.codes, layer.scales, layer.zero_points, layer.global_scales}) {
        if (preparation.has_input(input) && preparation.unaligned_constant(input) == nullptr) return;
      }
    }
    for (QuantizedLayer& layer : layers_) layer.prepare(preparation);
  }

  void run(const Args& args) const {
    const auto multiply = [&](Mixture::Layer layer, int64_t expert, int64_t rows, const float* a, float* c,
                              const kernels::Epilogue& epilogue) {
      kernels::int4_gemm(rows, a, layers_[layer].packed(args, expert), c, epilogue, may_round_,
                         args.workspace());
    };
    mixture_.run(args, sizes_of(args), multiply);
  }

  double flops(const Args& args) const { return mixture_.flops(args, sizes_of(args)); }

 private:
  static constexpr Mixture::Inputs kInputs = {
      .weights = {2, 5, 8}, .biases = {4, 7, 10}, .mixing_weights = 14};
  /// The third layer has the first one's global scales.
  static constexpr std::array<QuantizedLayer::Inputs, 3> kLayerInputs = {
      {{2, 3, 11, 15}, {5, 6, 12, 16}, {8, 9, 13, 15}}};

  static Mixture::Sizes sizes_of(const QuantizedLayer::Sizes& down) {
    return {down.experts, down.columns, down.depth};
  }
  Mixture::Sizes sizes_of(const Args& args) const {
    const QuantizedLayer::Inputs& down = kLayerInputs[Mixture::kDown];
    return sizes_of(
        layers_[Mixture::kDown].sizes(args.input(down.codes).shape(), args.input(down.scales).shape()));
  }

  Mixture mixture_;
  std::array<QuantizedLayer, 3> layers_;
  bool may_round_;
};

}  // namespace

SARDONYX_OP(microsoft, QMoE, QMoE, .inputs = {4, 21});

}  // namespace sardonyx
