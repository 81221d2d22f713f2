// How attention is shared among workgroups.

#include <algorithm>
#include <bit>
#include <numeric>

#include "providers/vulkan/device.h"
#include "providers/vulkan/ops/heads.h"
#include "providers/vulkan/work.h"

namespace sardonyx::vulkan {
namespace {

using kernels::Attention;

/// Heads that are smaller than a tile are rare. They share one form of one shader, which spares compiling
/// more.
bool is_small(const Attention& attention) { return attention.depth < code::kAttentionTile; }

int64_t depth_quads(const Attention& attention) {
  return ceil_div(is_small(attention) ? code::kAttentionTile : attention.depth, 4);
}

/// One of the two attention shaders, with the constants that are its own.
struct Method {
  Shader shader;
  Words constants;
  /// For each part of the keys.
  int64_t groups;
  /// The fewest keys that are worth a part.
  int64_t least_keys;
  int64_t rounds_per_part_of_least_keys;
};

std::optional<Method> method_for_few(const Attention& attention, const HeadTable& heads) {
  constexpr int64_t kMostRows = 4;
  const int64_t rows = heads.sharing * attention.queries;
  const auto lanes =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(attention.value_depth, 4))));
  if (is_small(attention) || (attention.queries > kMostRows && rows > 2 * kMostRows) ||
      std::max(lanes, depth_quads(attention)) > code::kGroupSize)
    return std::nullopt;
  const int64_t tiles = ceil_div(rows, kMostRows);
  return Method{shaders::attention_of_few,
                {ceil_div(rows, tiles), lanes},
                heads.count / heads.sharing * tiles,
                code::kGroupSize,
                depth_quads(attention) + lanes + 12};
}

Method method_for_many(const Step& step, const Attention& attention, const HeadTable& heads) {
  constexpr int64_t kTile = code::kAttentionTile;
  constexpr int64_t kLanes = kTile / 4;
  constexpr int64_t kRowThreads = code::kGroupSize / kLanes;
  constexpr int64_t kTilesOfPart = 4;
  const int64_t blocks = std::min<int64_t>(ceil_div(attention.value_depth, kTile), 4);
  const auto groups = [&](int64_t rows) {
    return heads.count * ceil_div(attention.queries, rows * kRowThreads) *
           ceil_div(attention.value_depth, blocks * kTile);
  };
  // The shader's queries and weights, its slab, and what its lanes hand over.
  const auto fits = [&](int64_t rows) {
    const int64_t quads = rows * kRowThreads * ((depth_quads(attention) | 1) + kLanes) +
                          kTile * (kLanes + 1) + code::kGroupSize;
    return 16 * quads <= step.device().limits().maxComputeSharedMemorySize;
  };
  const bool holds_queries = fits(1);
  int64_t rows = 4;
  while (rows > 1 && (attention.queries <= rows / 2 * kRowThreads || groups(rows) < kEnoughGroups / 2 ||
                      (holds_queries && !fits(rows))))
    rows /= 2;
  return {shaders::attention,
          {rows, blocks, holds_queries},
          groups(rows),
          kTilesOfPart * kTile,
          kTilesOfPart * (2 * depth_quads(attention) + blocks * (kLanes + 2) + 8)};
}

/// As shaders/running_softmax.glsl declares them.
Words parameters_of(const Attention& attention, const HeadTable& heads, int64_t parts) {
  static_assert(kernels::kMostScoreMasks == 3, "shaders/scores.glsl binds three masks");
  constexpr int64_t kWidestWindow = int64_t{1} << 29;  // No tensor is longer, and sums with it fit a word.
  Words words = {heads.count,     heads.sharing,         attention.queries,
                 attention.depth, attention.value_depth, parts};
  const auto append_strides = [&](const auto& matrices) {
    words.append({matrices.row_stride, matrices.column_stride});
  };
  for (const auto& matrices : {attention.query, attention.key, attention.value}) append_strides(matrices);
  append_strides(attention.output);
  int kinds = 0;
  for (int i = 0; const kernels::ScoreMask& mask : attention.masks) {
    append_strides(mask.values);
    kinds |= static_cast<int>(mask.kind) << 4 * i++;
  }
  words.append({kinds});
  for (const kernels::ScoreMask& mask : attention.masks) words.append({mask.fill});
  words.append({static_cast<float>(attention.scale), attention.softcap,
                std::min(attention.left_window, kWidestWindow),
                std::min(attention.right_window, kWidestWindow), attention.zero_rows});
  return words;
}

int64_t sharing_among(std::span<const kernels::AttentionHead> heads) {
  const auto shares = [&](size_t i, size_t j) {
    return heads[i].key == heads[j].key && heads[i].value == heads[j].value &&
           heads[i].key_count == heads[j].key_count && heads[i].position == heads[j].position;
  };
  size_t sharing = heads.size();
  for (size_t i = 1; i < heads.size(); ++i) {
    if (!shares(i - 1, i)) sharing = std::gcd(sharing, i);
  }
  return static_cast<int64_t>(sharing);
}

}  // namespace

void attend(const Step& step, const Attention& attention, const HeadTable& heads,
            const std::vector<DeviceTensor>& sources) {
  constexpr int64_t kMostParts = 32;
  const DeviceTensor y = step.output();
  if (y.size() == 0) return;
  const std::optional<Method> for_few = method_for_few(attention, heads);
  const Method method = for_few ? *for_few : method_for_many(step, attention, heads);
  const int64_t most_parts = std::max<int64_t>(ceil_div(attention.keys, method.least_keys), 1);
  // Parts fill the device, and keep each workgroup short enough for it.
  const int64_t longest_part =
      std::max<int64_t>(most_loop_rounds(step.device()) / method.rounds_per_part_of_least_keys, 1);
  const int64_t parts = std::clamp(std::min((for_few ? 2 : 1) * kEnoughGroups / method.groups, kMostParts),
                                   ceil_div(most_parts, longest_part), most_parts);
  const DeviceTensor result =
      parts == 1 ? y
                 : step.temporary(ElementType::kUint32,
                                  {heads.count, attention.queries, parts, attention.value_depth + 2});

  const auto is_aligned = [&](int i, const auto& matrices, int64_t depth) {
    return heads.aligned[i] && matrices.column_stride == 1 && matrices.row_stride % 4 == 0 &&
           depth % 4 == 0 && !is_small(attention);
  };
  Dispatch dispatch{
      method.shader,
      {step.features().subgroups, attention.mask_count, sources[1].encoding(),
       is_aligned(0, attention.query, attention.depth), is_aligned(1, attention.key, attention.depth),
       is_aligned(2, attention.value, attention.value_depth), depth_quads(attention)},
      parameters_of(attention, heads, parts),
      transformed(sources, [](const DeviceTensor& source) { return source.buffer; }),
      {result.buffer},
      method.groups * parts,
      ceil_div(most_parts, parts) * method.rounds_per_part_of_least_keys};
  for (const uint32_t constant : method.constants.bits()) dispatch.constants.append({constant});
  dispatch.reads.resize(3 + kernels::kMostScoreMasks, heads.buffer);
  dispatch.reads.insert(dispatch.reads.begin() + 3, heads.buffer);
  step.dispatch(dispatch);
  if (parts == 1) return;
  step.dispatch({shaders::merge_attention,
                 {},
                 dispatch.parameters,
                 {result.buffer, heads.buffer},
                 {y.buffer},
                 groups_for(heads.count * attention.queries * attention.value_depth),
                 2 * parts});
}

void attend(const Step& step, const Attention& attention, const std::vector<DeviceTensor>& sources,
            const std::array<int64_t, 3>& starts) {
  if (attention.heads.empty()) return;
  Words words;
  std::array aligned = {true, true, true};
  for (const kernels::AttentionHead& head : attention.heads) {
    for (size_t i = 0; const int64_t offset : {head.query, head.key, head.value}) {
      words.append({starts[i] + offset});
      aligned[i] = aligned[i] && (starts[i] + offset) % 4 == 0;
      ++i;
    }
    words.append(
        {head.output, head.masks[0], head.masks[1], head.masks[2], head.key_count, head.position, head.sink});
  }
  attend(step, attention,
         {step.table(words), std::ssize(attention.heads), sharing_among(attention.heads), aligned}, sources);
}

}  // namespace sardonyx::vulkan
