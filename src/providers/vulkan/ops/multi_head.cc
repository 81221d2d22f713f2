// com.microsoft's MultiHeadAttention, and its Attention after the projection.

#include "ops/attention/rotary.h"
#include "providers/vulkan/operators.h"
#include "providers/vulkan/ops/boxes.h"
#include "providers/vulkan/ops/heads.h"

namespace sardonyx::vulkan {
namespace {

/// What is added to the scores. The mask holds a flag for each key, or the ends of the sequences, perhaps
/// followed by their starts.
DeviceTensor padding_terms(const Step& step, const DeviceTensor& mask, int64_t batch, int64_t keys) {
  const auto compared = [&](int function, const DeviceTensor& a, const DeviceTensor& b) {
    return applied(step, {function}, {a, b}, ElementType::kBool);
  };
  DeviceTensor kept;
  if (mask.shape.size() > 1) {
    const Shape shape = {mask.shape[0], 1, mask.shape.size() == 3 ? mask.shape[1] : 1, mask.shape.back()};
    kept = compared(code::kGreater, mask.reshaped(shape), counting(step, {}));
  } else {
    const Shape column = {batch, 1, 1, 1};
    const DeviceTensor positions = counting(step, {keys});
    kept = compared(code::kLess, positions, mask.reshaped(column));
    if (mask.size() == 2 * batch) {
      const DeviceTensor starts = step.temporary(mask.type, column);
      copy_box(step, {{batch}, {{1}, batch}, {{1}}}, mask, starts);
      kept = compared(code::kAnd, kept, compared(code::kGreaterOrEqual, positions, starts));
    }
  }
  const auto number = [&](float value) { return step.constant(scalar_tensor(ElementType::kFloat, value)); };
  return applied(step, {code::kWhere},
                 {kept, number(0), number(step.attributes().real("mask_filter_value", -10000))});
}

void attend_masked(const Step& step, const DeviceHeads& query, const DeviceHeads& key,
                   const DeviceHeads& value, int padding_input, int bias_input, int64_t held) {
  const float scale = step.attributes().real("scale", 0);
  AttentionCall call(query.layout, key.layout, value.layout,
                     DeviceHeads::of(step.output(), query.layout.count).layout,
                     scale != 0 ? std::optional(scale) : std::nullopt, step.args().workspace());
  std::vector<DeviceTensor> sources = {query.tensor, key.tensor, value.tensor};
  if (const std::optional<DeviceTensor> mask = step.optional_input(padding_input))
    sources.push_back(padding_terms(step, *mask, query.layout.batch, key.layout.length));
  if (step.args().has_input(bias_input)) sources.push_back(step.input(bias_input));
  for (size_t i = 3; i < sources.size(); ++i) call.add_mask(nullptr, ElementType::kFloat, sources[i].shape);
  if (step.attributes().flag("unidirectional") && query.layout.length > 1) call.settings().right_window = 0;
  for (int64_t sequence = 0; sequence < query.layout.batch; ++sequence) {
    for (kernels::AttentionHead& head : call.heads_of(sequence)) head.position = held;
  }
  attend(step, call.settings(), sources, {query.start, key.start, value.start});
}

/// The positions of the past: all, unless its capacity is fixed and an input says how many are in use.
int64_t held_positions(const Args& args, int past_input, bool has_fixed_capacity, int length_input) {
  if (!args.has_input(past_input)) return 0;
  return has_fixed_capacity ? *args.in<int32_t>(length_input) : args.input(past_input).shape().end()[-2];
}

namespace multi_head {

enum Input { kQuery, kKey, kValue, kBias, kPadding, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
enum Output { kResult, kPresentKey, kPresentValue, kScores };

/// Queries, keys or values, which may be packed into an earlier input, and their bias.
std::pair<DeviceHeads, Changes> operand(const Step& step, int part) {
  int input = part;
  while (!step.args().has_input(input)) --input;
  const DeviceTensor tensor = step.input(input);
  // Keys and values of rank 4 come from a cache, and have had their bias.
  if (tensor.shape.size() == 4) return {DeviceHeads::of(tensor), {}};
  const int64_t count = step.attributes().integer("num_heads");
  const int64_t size = tensor.shape.size() == 5 ? tensor.shape[4] : tensor.shape[2] / count;
  DeviceHeads heads = DeviceHeads::in_columns(tensor, (part - input) * size, count, size);
  heads.layout.head_stride = heads.layout.position_stride / count;
  const std::optional<DeviceTensor> bias = step.optional_input(kBias);
  return {heads, {bias, bias && part == kValue ? bias->size() - count * size : part * count * size}};
}

void record(const Step& step) {
  const int64_t held = held_positions(step.args(), kPastKey, step.args().has_input(kPastLength), kPastLength);
  const auto cached = [&](int i) {
    const auto [added, changes] = operand(step, kKey + i);
    return appended(step, kPastKey + i, held, added, changes, kPresentKey + i);
  };
  const auto [plain_query, changes] = operand(step, kQuery);
  const DeviceHeads query = changed(step, plain_query, changes);
  const DeviceHeads key = cached(0);
  attend_masked(step, query, key, cached(1), kPadding, kScoreBias, held);
}

Objection object(const Node& node) {
  if (node.input(kBeams) != nullptr) return "its shader does not follow cache_indirection";
  return if_output_is_used(node, kScores, "the scores");
}

}  // namespace multi_head

namespace projected {

enum Input { kProjected, kPadding, kPast, kScoreBias, kPastLength };
enum Output { kResult, kPresent };

void record(const Step& step) {
  const Attributes& attributes = step.attributes();
  const DeviceTensor x = step.input(kProjected);
  const int64_t count = attributes.integer("num_heads");
  const int64_t value_width = step.output().shape[2];
  const int64_t key_width = (x.shape[2] - value_width) / 2;
  const int64_t tokens = x.shape[1];
  const int64_t held =
      held_positions(step.args(), kPast, attributes.flag("past_present_share_buffer"), kPastLength);
  const auto part = [&](int64_t i) {
    return DeviceHeads::in_columns(x, i * key_width, count, (i == 2 ? value_width : key_width) / count);
  };
  Changes turning;
  if (attributes.flag("do_rotary")) {
    const int64_t turned_size = attributes.integer("rotary_embedding_dim", 0);
    const int64_t pairs = (turned_size != 0 ? turned_size : key_width / count) / 2;
    const auto [cosines, sines] = neox_tables(held, tokens, pairs);
    turning.rotary = Rotary{step.constant(cosines), step.constant(sines), false, pairs};
  }
  const DeviceHeads query = changed(step, part(0), turning);
  const std::optional<DeviceTensor> past = step.optional_input(kPast);
  if (!past && !step.args().wants_output(kPresent))
    return attend_masked(step, query, changed(step, part(1), turning), part(2), kPadding, kScoreBias, held);

  // The keys and the values are the two halves of the past and of the present.
  const DeviceTensor present =
      step.args().wants_output(kPresent)
          ? step.output(kPresent)
          : step.temporary(ElementType::kFloat, {2, x.shape[0], count, held + tokens, key_width / count});
  const Progress progress = same_progress(step, 2 * x.shape[0], held, tokens);
  if (past) carry_over(step, past, present, progress);
  DeviceHeads key = DeviceHeads::of(present);
  key.layout.length = held + tokens;
  DeviceHeads value = key;
  value.start = present.size() / 2;
  move_heads(step, part(1), key, turning, progress);
  move_heads(step, part(2), value, {}, progress);
  attend_masked(step, query, key, value, kPadding, kScoreBias, held);
}

}  // namespace projected

constexpr Operator kOperators[] = {
    {"microsoft.MultiHeadAttention", multi_head::record, multi_head::object, 1U << multi_head::kPastLength},
    {"sardonyx.ProjectedAttention", projected::record, nullptr, 1U << projected::kPastLength},
};

}  // namespace

std::span<const Operator> multi_head_operators() { return kOperators; }

}  // namespace sardonyx::vulkan
