// A depthwise convolution does little arithmetic for the memory that it moves, so it is joined to its
// neighbours.

#include "optimize/rule.h"

namespace sardonyx {
namespace {

constexpr std::string_view kChain = "sardonyx.ConvChain";

bool can_be_link(const Node& conv) {
  const Tensor* weights = conv.constant(1);
  return conv.attributes.flag("channels_last") && weights != nullptr && weights->rank() == 4 &&
         weights->size() > 0 && (conv.input(2) == nullptr || conv.constant(2) != nullptr);
}

bool is_depthwise(const Node& conv) {
  return can_be_link(conv) && conv.constant(1)->shape()[1] == 1 &&
         conv.constant(1)->shape()[0] == conv.attributes.integer("group", 1);
}

/// Pointwise, or as shallow as a network's first layer: nothing for Winograd, and its sums are never cut in
/// parts.
bool is_light_product(const Node& conv) {
  constexpr int64_t kShallow = 64;
  if (!can_be_link(conv) || conv.attributes.integer("group", 1) != 1) return false;
  const Shape& weights = conv.constant(1)->shape();
  return weights[2] * weights[3] == 1 || weights[1] * weights[2] * weights[3] <= kShallow;
}

/// The node that alone reads the convolution's result, as its image.
bool feeds_only(const Node& conv, const Node& next) {
  return conv.input(3) == nullptr && conv.output()->is_used_once() && next.inputs[0] == conv.output();
}

Edge* emit_chain(Match& m, const std::vector<const Node*>& links) {
  std::vector<Edge*> inputs{links.front()->inputs[0], links.back()->input(3)};
  Attributes attributes{{"links", static_cast<int64_t>(links.size())}};
  for (size_t i = 0; i < links.size(); ++i) {
    inputs.insert(inputs.end(), {links[i]->inputs[1], links[i]->input(2)});
    for (const auto& [name, value] : links[i]->attributes.entries())
      attributes.set(format("{}.{}", i, name), value);
  }
  return m.emit(kChain, inputs, attributes);
}

/// The light product before a depthwise convolution, if any, and then that convolution.
std::vector<const Node*> links_up_to(const Node& depthwise) {
  const Node* before = depthwise.inputs[0]->producer;
  if (before != nullptr && before->is_any(kConvs) && is_light_product(*before) &&
      feeds_only(*before, depthwise))
    return {before, &depthwise};
  return {&depthwise};
}

}  // namespace

SARDONYX_RULE(chain_ending_in_product, .needs = {kConvs}, .emits = kChain) {
  const Term depthwise = op(kConvs);
  return {"ConvChainFusion", Stage::kGather, op(kConvs, depthwise), [=](Match& m) -> Replacement {
            const Node& middle = m.node(depthwise);
            if (!is_depthwise(middle) || !is_light_product(m.root()) || !feeds_only(middle, m.root()))
              return {};
            std::vector<const Node*> links = links_up_to(middle);
            links.push_back(&m.root());
            return emit_chain(m, links);
          }};
}

SARDONYX_RULE(chain_ending_in_depthwise, .needs = {kConvs}, .emits = kChain) {
  return {"ConvChainFusion", Stage::kGather, op(kConvs), [](Match& m) -> Replacement {
            const Node& node = m.root();
            if (!is_depthwise(node)) return {};
            const Node* next = node.output()->is_used_once() ? node.output()->uses[0].node : nullptr;
            const bool goes_on =
                next != nullptr && next->is_any(kConvs) && is_light_product(*next) && feeds_only(node, *next);
            const std::vector<const Node*> links = links_up_to(node);
            if (goes_on || links.size() == 1) return {};
            return emit_chain(m, links);
          }};
}

}  // namespace sardonyx
