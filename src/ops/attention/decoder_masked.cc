// DecoderMaskedMultiHeadAttention, which is MultiHeadAttention for one token with its inputs in another
// order.

#include "graph/builder.h"
#include "graph/op.h"

namespace sardonyx {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPadding,
  kScoreBias,
  kPastKey,
  kPastValue,
  kPastLength,
  kBeamWidth,  // The shape of the next input tells it too.
  kBeams,
  kBias,
};
constexpr size_t kScores = 3;

std::vector<Edge*> expand_decoder_masked_attention(Builder& graph, const Node& node) {
  const bool has_fixed_capacity = node.attributes.flag("past_present_share_buffer");
  require(node.attributes.flag("output_qk") || node.outputs.size() <= kScores,
          "its output qk needs output_qk");
  require(node.input(kPastKey) == nullptr || (has_fixed_capacity && node.input(kPastLength) != nullptr),
          "past_key needs past_present_share_buffer and past_sequence_length");
  Attributes attributes = node.attributes;
  attributes.erase("past_present_share_buffer");
  attributes.erase("output_qk");

  std::vector<Edge*> inputs{node.input(kQuery), node.input(kKey), node.input(kValue)};
  if (inputs[kKey] == nullptr && inputs[kValue] == nullptr)
    inputs = graph.emit_many("Split", {inputs[kQuery]}, 3, {{"axis", int64_t{-1}}});
  for (const Input input : {kBias, kPadding, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams})
    inputs.push_back(node.input(input));
  return graph.emit_many("microsoft.MultiHeadAttention", std::move(inputs), node.outputs.size(), attributes);
}

}  // namespace

SARDONYX_OP(microsoft, DecoderMaskedMultiHeadAttention, Composite<expand_decoder_masked_attention>,
            .inputs = {1, 11}, .outputs = {1, 4});

}  // namespace sardonyx
