// A depthwise convolution with the convolutions before and after it, as one step: see kernels/conv/chain.h.

#include "kernels/conv/chain.h"

#include "graph/op.h"
#include "ops/conv/conv_runner.h"
#include "ops/fused_activation.h"
#include "ops/matrix/residual_plan.h"
#include "ops/window_attributes.h"

namespace sardonyx {
namespace {

/// The inputs are a channels-last image, an optional residual for the last link, and then each link's
/// constant weights and optional bias. Link `i` has the attributes of a FusedConv, each under the prefix
/// "i.".
struct ConvChain {
  struct Link {
    WindowAttributes window;
    int64_t groups;
    kernels::Activation activation;
    kernels::ChainLink packed = {};
  };
  std::vector<Link> links;

  explicit ConvChain(const Attributes& attributes) {
    const int64_t count = attributes.integer("links");
    require(count >= 1 && count <= int64_t{kernels::kLongestChain}, "a chain cannot have {} links", count);
    for (int64_t i = 0; i < count; ++i) {
      const Attributes own = attributes.of_part(i);
      links.push_back({WindowAttributes(own), own.integer("group", 1), fused_activation(own)});
    }
  }

  static int weights_input(size_t link) { return 2 + 2 * static_cast<int>(link); }

  void infer(Inference& node) const {
    node.require_type(0, Types<float>{});
    for (int i = 1; i < node.input_count(); ++i) node.require_same_type(0, i);
    for (size_t i = 0; i < links.size(); ++i) {
      const Shape weights = to_numbers(node.shape(weights_input(i), 4));
      const int64_t groups = links[i].groups;
      require(element_count(weights) > 0 && groups >= 1 && weights[0] % groups == 0,
              "the weights {} cannot form {} groups", weights, groups);
      if (node.has_input(weights_input(i) + 1))
        unify(node.shape(weights_input(i) + 1, 1)[0], weights[0],
              "the numbers of biases and output channels");
    }
    Dims shape = node.shape(0, 4);
    for (size_t i = 0; i < links.size(); ++i) {
      const Shape weights = to_numbers(node.shape(weights_input(i)));
      unify(shape[3], Dim(weights[1]) * links[i].groups, "the channels of the input and of the weights");
      const Dims spatial = links[i].window.output_sizes({shape[1], shape[2]}, {weights[2], weights[3]});
      shape = {shape[0], spatial[0], spatial[1], weights[0]};
    }
    node.set_shape(0, node.has_input(1) ? broadcast(shape, node.shape(1)) : shape);
  }

  void prepare(Preparation& preparation) {
    constexpr int64_t kTypicalSide = 32;
    for (int i = weights_input(0); i < weights_input(links.size()); ++i) {
      require(preparation.unaligned_constant(i) != nullptr || (i % 2 == 1 && !preparation.has_input(i)),
              "input {} must be constant", i);
    }
    for (size_t i = 0; i < links.size(); ++i) {
      Link& link = links[i];
      const int weights = weights_input(i);
      const Shape& sizes = preparation.unaligned_constant(weights)->shape();
      kernels::Window window = link.window.geometry({sizes[2], sizes[3]});
      window[0].output = window[1].output = kTypicalSide;
      const kernels::ConvShape shape =
          kernels::typical_shape({1, sizes[1] * link.groups, sizes[0], link.groups, std::move(window)});
      const kernels::ConvMethod& method = kernels::choose_conv_method(shape, false);
      link.packed = {shape, &method, pack_filters(preparation, weights, method, shape), nullptr,
                     link.activation};
      if (const Tensor* bias = preparation.constant(weights + 1)) {
        link.packed.bias = preparation.packed<float>(
            {{weights + 1}, "copy"}, bias->size(), [&](float* to, Workspace& /*workspace*/) {
              copy_elements(ElementType::kFloat, bias->data<float>(), to, bias->size());
            });
      }
    }
  }

  struct Plan {
    std::vector<kernels::ChainLink> links;
    ResidualPlan residual;
  };

  Plan bind(const Args& args) const {
    Shape shape = args.input(0).shape();
    std::vector<kernels::ChainLink> bound;
    for (const Link& link : links) {
      require(link.packed.method != nullptr, "its weights must be constant");
      kernels::ConvShape& conv = bound.emplace_back(link.packed).shape;
      conv.batch = shape[0];
      conv.window = link.window.resolve({shape[1], shape[2]}, {conv.window[0].kernel, conv.window[1].kernel});
      shape = {conv.batch, conv.window[0].output, conv.window[1].output, conv.output_channels};
      element_count(shape);  // Throws if the image is too large to address.
    }
    Plan plan{std::move(bound), {args, 1, shape}};
    // A residual that is broadcast is added afterwards, and so the activation is too.
    if (plan.residual.broadcasts()) plan.links.back().activation = {};
    return plan;
  }

  void run(const Plan& plan, const Args& args) const {
    plan.residual.run(
        args, nullptr, links.back().activation, [&](float* y, const kernels::Epilogue& epilogue) {
          kernels::convolve_chain(plan.links, args.in<float>(0), epilogue.residual, y, args.workspace());
        });
  }

  double flops(const Args& args) const {
    double total = 0;
    for (const kernels::ChainLink& link : bind(args).links) {
      const kernels::ConvShape& shape = link.shape;
      const int64_t depth = shape.taps() * shape.input_channels / shape.groups;
      total += 2.0 * static_cast<double>(shape.output_pixels() * shape.output_channels) *
               static_cast<double>(depth);
    }
    return total;
  }
};

}  // namespace

SARDONYX_OP(sardonyx, ConvChain, ConvChain, .inputs = {1, 8}, .overwritable_input = 1);

}  // namespace sardonyx
