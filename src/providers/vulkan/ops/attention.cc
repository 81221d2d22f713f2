// ONNX's Attention, the attention that the optimiser recognises, and rotary embeddings.

#include "ops/attention/attention_plans.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/heads.h"

namespace sardonyx::vulkan {
namespace {

void fused_attention(const Step& step) {
  auto plan = step.cpu_plan<FusedAttentionPlan>();
  plan.attention.heads = plan.heads;
  std::vector<DeviceTensor> sources(3 + plan.attention.mask_count);
  for (int i = 0; i < std::ssize(sources); ++i) sources[i] = step.input(i);
  attend(step, plan.attention, sources);
}

enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output { kResult, kPresentKey, kPresentValue, kScores };

void attention(const Step& step) {
  const Args& args = step.args();
  const Attributes& attributes = step.attributes();
  const auto cached = [&](int i) {
    return appended(step, kPastKey + i, args.has_input(kPastKey) ? args.input(kPastKey).shape()[2] : 0,
                    DeviceHeads::of(step.input(kKey + i), attributes.integer("kv_num_heads", 0)), {},
                    kPresentKey + i);
  };
  const DeviceHeads query = DeviceHeads::of(step.input(kQuery), attributes.integer("q_num_heads", 0));
  const DeviceHeads key = cached(0);
  const DeviceHeads value = cached(1);
  AttentionCall call = standard_attention_call(attributes, args, query.layout, key.layout, value.layout);
  std::vector<DeviceTensor> sources = {query.tensor, key.tensor, value.tensor};
  if (const std::optional<DeviceTensor> mask = step.optional_input(kMask)) {
    sources.push_back(is_integer(mask->type) ? applied(step, {code::kCast}, {*mask}) : *mask);
    call.add_mask(nullptr, sources.back().type, mask->shape);
  }
  attend(step, call.settings(), sources);
}

Objection object_to_attention(const Node& node) {
  if (Objection objection = if_output_is_used(node, kScores, "the scores")) return objection;
  return if_doubles(node);
}

void rotate(const Step& step, int64_t heads, Rotary rotary) {
  rotary.fault = step.fault([rotary](const Fault& fault) { return rotary.describe_outside(fault.value); });
  move_heads(step, DeviceHeads::of(step.input(0), heads), DeviceHeads::of(step.output(), heads),
             {.rotary = rotary});
}

void rotary_embedding(const Step& step) {
  const DeviceTensor cosines = step.input(1);
  const std::optional<DeviceTensor> positions = step.optional_input(3);
  const Shape tokens = positions.value_or(cosines).shape;
  rotate(step, step.attributes().integer("num_heads", 0),
         {cosines, step.input(2), step.attributes().flag("interleaved"), cosines.shape.back(),
          positions ? code::kEveryRow : code::kNoRows, positions, tokens[0] == 1 ? 0 : tokens[1]});
}

void microsoft_rotary_embedding(const Step& step) {
  const DeviceTensor positions = step.input(1);
  const DeviceTensor cosines = step.input(2);
  const int64_t heads = step.attributes().integer("num_heads", 0);
  const int64_t turned_pairs = step.attributes().integer("rotary_embedding_dim", 0) / 2;
  const bool gives_first = positions.size() == 1;
  rotate(step, heads > 0 && turned_pairs > 0 ? heads : step.input(0).shape[2] / 2 / cosines.shape[1],
         {cosines, step.input(3), step.attributes().flag("interleaved"),
          turned_pairs > 0 ? turned_pairs : cosines.shape[1], gives_first ? code::kFirstRow : code::kEveryRow,
          positions, gives_first ? 0 : positions.shape[1]});
}

constexpr Operator kOperators[] = {
    {"Attention", attention, object_to_attention, 1U << kKeyCounts},
    {"RotaryEmbedding", rotary_embedding},
    {"microsoft.RotaryEmbedding", microsoft_rotary_embedding},
    {"sardonyx.FusedAttention", fused_attention},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
