#include "providers/vulkan/ops/heads.h"

namespace sardonyx::vulkan {

DeviceHeads DeviceHeads::of(const DeviceTensor& tensor, int64_t count) {
  if (tensor.shape.size() == 3) return in_columns(tensor, 0, count, tensor.shape[2] / count);
  const auto sizes = tensor.shape.end() - 4;
  return {tensor, Heads::dense(nullptr, Encoding::kFloat, sizes[0], sizes[1], sizes[2], sizes[3])};
}

DeviceHeads DeviceHeads::in_columns(const DeviceTensor& tensor, int64_t first, int64_t count, int64_t size) {
  const Shape& shape = tensor.shape;
  const int64_t hidden = product(shape, 2, shape.size());
  return {tensor,
          {nullptr, Encoding::kFloat, shape[0], count, shape[1], size, shape[1] * hidden, size, hidden},
          first};
}

DeviceHeads DeviceHeads::in_temporary(const Step& step, int64_t positions) const {
  return of(step.temporary(ElementType::kFloat, {layout.batch, layout.count, positions, layout.size}));
}

std::string Rotary::describe_outside(int64_t row) const {
  return format("position {} is outside the {} of the rotary tables", row, table_rows());
}

Progress same_progress(const Step& step, int64_t sequences, int64_t past, int64_t added) {
  Words words;
  for (int64_t i = 0; i < sequences; ++i) words.append({past, added});
  return step.table(words);
}

void move_heads(const Step& step, const DeviceHeads& from, const DeviceHeads& to, const Changes& changes,
                std::optional<Progress> progress) {
  const Heads& sizes = from.layout;
  const int64_t count = sizes.batch * sizes.count * sizes.length * ceil_div(sizes.size, 2);
  if (count == 0) return;
  const Rotary rotary = changes.rotary.value_or(Rotary{from.tensor, from.tensor, false, 0});
  const int64_t width = rotary.cosines.shape.back();
  require(rotary.pairs <= width && rotary.pairs <= sizes.size / 2,
          "{} pairs cannot be turned in heads of {} by tables of {} angles", rotary.pairs, sizes.size, width);
  Words parameters;
  for (const DeviceHeads* heads : {&from, &to}) {
    const Heads& layout = heads->layout;
    parameters.append({layout.position_stride, layout.head_stride, layout.batch_stride, heads->start});
  }
  parameters.append({count, sizes.length, sizes.count, sizes.size, progress.has_value(),
                     changes.bias ? changes.bias_start : -1, rotary.pairs, rotary.interleaved, width,
                     rotary.table_rows(), rotary.rows_given, rotary.stride});
  step.dispatch(
      {shaders::move_heads,
       {to.tensor.encoding()},
       parameters,
       {from.tensor.buffer, changes.bias.value_or(from.tensor).buffer, rotary.cosines.buffer,
        rotary.sines.buffer, rotary.rows.value_or(from.tensor).buffer, progress.value_or(from.tensor.buffer)},
       {to.tensor.buffer, rotary.fault.value_or(to.tensor.buffer)},
       groups_for(count)});
}

DeviceHeads changed(const Step& step, const DeviceHeads& heads, const Changes& changes) {
  if (!changes.bias && !changes.rotary) return heads;
  DeviceHeads result = heads.in_temporary(step, heads.layout.length);
  move_heads(step, heads, result, changes);
  return result;
}

void carry_over(const Step& step, const std::optional<DeviceTensor>& past, const DeviceTensor& present,
                Progress progress) {
  if (present.size() == 0 || (past && past->buffer == present.buffer)) return;
  const auto sizes = present.shape.end() - 3;
  const int64_t per_word = present.encoding() == code::kFloats ? 1 : 2;
  const int64_t position = sizes[2] / per_word;
  const int64_t count = present.size() / per_word;
  step.dispatch({shaders::carry_cache,
                 {},
                 {count, sizes[0], past ? position : 0, past ? past->shape.end()[-2] * position : 0,
                  sizes[1] * position},
                 {past ? past->buffer : progress, progress},
                 {present.buffer},
                 groups_for(count)});
}

DeviceHeads appended(const Step& step, int past_input, int64_t held, const DeviceHeads& added,
                     const Changes& changes, int present_output) {
  const bool is_wanted = step.args().wants_output(present_output);
  const std::optional<DeviceTensor> past = step.optional_input(past_input);
  if (!past && !is_wanted) return changed(step, added, changes);
  const int64_t length = held + added.layout.length;
  DeviceHeads cache =
      is_wanted ? DeviceHeads::of(step.output(present_output)) : added.in_temporary(step, length);
  const Progress progress = same_progress(step, added.layout.batch, held, added.layout.length);
  if (past) carry_over(step, past, cache.tensor, progress);
  move_heads(step, added, cache, changes, progress);
  cache.layout.length = length;
  return cache;
}

}  // namespace sardonyx::vulkan
