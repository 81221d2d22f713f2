#include <algorithm>

#include "ops/attention/attention_plans.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"

namespace sardonyx::vulkan {
namespace {

/// Runs what the CPU's kernel would, on buffers in place of its pointers: queries, keys, values, then the
/// masks.
void attend(const Step& step, const kernels::Attention& attention, std::vector<BufferId> sources) {
  static_assert(kernels::kMostScoreMasks == 3, "shaders/attention.comp binds three masks");
  constexpr int64_t kWidestWindow = int64_t{1} << 29;  // No tensor is longer, and sums with it fit a word.
  constexpr int64_t kMostValueBlocks = 4;
  Words heads;
  for (const kernels::AttentionHead& head : attention.heads) {
    heads.append({head.query, head.key, head.value, head.output, head.masks[0], head.masks[1], head.masks[2],
                  head.key_count, head.position});
  }
  Words parameters = {attention.heads.size(), attention.queries, attention.depth, attention.value_depth};
  const auto append_strides = [&](const auto& matrices) {
    parameters.append({matrices.row_stride, matrices.column_stride});
  };
  for (const auto& matrices : {attention.query, attention.key, attention.value}) append_strides(matrices);
  append_strides(attention.output);
  for (const kernels::ScoreMask& mask : attention.masks) append_strides(mask.values);
  for (const kernels::ScoreMask& mask : attention.masks) parameters.append({mask.kind});
  for (const kernels::ScoreMask& mask : attention.masks) parameters.append({mask.fill});
  parameters.append({static_cast<float>(attention.scale), attention.softcap,
                     std::min(attention.left_window, kWidestWindow),
                     std::min(attention.right_window, kWidestWindow), attention.zero_rows});

  const BufferId unused = sources.front();
  sources.resize(3 + kernels::kMostScoreMasks, unused);
  sources.insert(sources.begin() + 3, step.table(heads));
  const auto tiles = [](int64_t size) { return ceil_div(size, code::kAttentionTile); };
  const int64_t blocks = std::clamp<int64_t>(tiles(attention.value_depth), 1, kMostValueBlocks);
  step.dispatch({shaders::attention,
                 {blocks, attention.mask_count},
                 parameters,
                 std::move(sources),
                 {step.output().buffer},
                 std::ssize(attention.heads) * tiles(attention.queries) *
                     ceil_div(tiles(attention.value_depth), blocks),
                 tiles(attention.keys) * (tiles(attention.depth) + blocks + 1) * 2 * code::kAttentionTile});
}

void fused_attention(const Step& step) {
  auto plan = step.cpu_plan<FusedAttentionPlan>();
  plan.attention.heads = plan.heads;
  std::vector<BufferId> sources(3 + plan.attention.mask_count);
  for (int i = 0; i < std::ssize(sources); ++i) sources[i] = step.input(i).buffer;
  attend(step, plan.attention, std::move(sources));
}

enum Input { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output { kResult, kPresentKey, kPresentValue, kScores };

/// The keys or values to attend to: the past ones, if any, followed by the new.
std::pair<Heads, BufferId> cached(const Step& step, int input, int past_input, int present_output) {
  const Args& args = step.args();
  const Heads added = Heads::of(args.input(input), step.attributes().integer("kv_num_heads", 0));
  if (!args.has_input(past_input) && !args.wants_output(present_output))
    return {added, step.input(input).buffer};
  const int64_t kept = args.has_input(past_input) ? args.input(past_input).shape()[2] : 0;
  const Shape shape = {added.batch, added.count, kept + added.length, added.size};
  const DeviceTensor present = args.wants_output(present_output) ? step.output(present_output)
                                                                 : step.temporary(ElementType::kFloat, shape);
  const auto append = [&](int source, const Heads& heads, int64_t position) {
    copy_box(step,
             {{heads.batch, heads.count, heads.length, heads.size},
              {{heads.batch_stride, heads.head_stride, heads.position_stride, 1}},
              {strides_of(shape), position * added.size}},
             step.input(source), present);
  };
  if (kept > 0) append(past_input, Heads::of(args.input(past_input)), 0);
  append(input, added, kept);
  return {Heads::dense(nullptr, Encoding::kFloat, shape[0], shape[1], shape[2], shape[3]), present.buffer};
}

void attention(const Step& step) {
  const Args& args = step.args();
  const Attributes& attributes = step.attributes();
  const int64_t query_heads = attributes.integer("q_num_heads", 0);
  const Heads query = Heads::of(args.input(kQuery), query_heads);
  const auto [key, key_buffer] = cached(step, kKey, kPastKey, kPresentKey);
  const auto [value, value_buffer] = cached(step, kValue, kPastValue, kPresentValue);
  AttentionCall call = standard_attention_call(attributes, args, query, key, value);
  std::vector<BufferId> sources = {step.input(kQuery).buffer, key_buffer, value_buffer};
  if (const std::optional<DeviceTensor> mask = step.optional_input(kMask)) {
    sources.push_back((is_integer(mask->type) ? applied(step, {code::kCast}, {*mask}) : *mask).buffer);
    call.add_mask(nullptr, mask->type, mask->shape);
  }
  attend(step, call.settings(), std::move(sources));
}

Objection object_to_attention(const Node& node) {
  if (node.outputs.size() > kScores && node.outputs[kScores]->is_used())
    return "its shader does not give the scores";
  return if_doubles(node);
}

constexpr Operator kOperators[] = {
    {"Attention", attention, object_to_attention, 1U << kKeyCounts},
    {"sardonyx.FusedAttention", fused_attention},
};

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
