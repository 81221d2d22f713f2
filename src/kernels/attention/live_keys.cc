#include "kernels/attention/live_keys.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/live_keys.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

template <Encoding kEncoding>
void apply_mask(const ScoreMask& mask, const std::byte* terms, int64_t count, float* scores) {
  const ScoreMask::Kind kind = mask.kind;
  const bool is_uniform = mask.values.column_stride == 0;
  const Floats first = splat(hn::GetLane(load_as<kEncoding>(terms, VectorSpan<false>{0, 1})));
  const Floats fill = splat(mask.fill);
  for_each_span(count, [&](auto span) HWY_ATTR {
    span.store(masked(span.load(scores), is_uniform ? first : load_as<kEncoding>(terms, span), kind, fill),
               scores);
  });
}

}  // namespace

void mask_scores(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                 float* scores) {
  for (int i = 0; keys.size() > 0 && i < attention.mask_count; ++i) {
    const ScoreMask& mask = attention.masks[i];
    const auto apply = mask.holds_bools() ? apply_mask<Encoding::kInt8> : apply_mask<Encoding::kFloat>;
    apply(mask, mask.address(head.masks[i], query, keys.begin), keys.size(), scores);
  }
}

float mask_offsets(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                   float* offsets) {
  for_each_span(keys.size(), [&](auto span) HWY_ATTR { span.store(splat(0), offsets); });
  HWY_NAMESPACE::mask_scores(attention, head, query, keys, offsets);
  Floats top = splat(kMaskedScore);
  for_each_span(keys.size(),
                [&](auto span) HWY_ATTR { top = hn::Max(top, span.padded(span.load(offsets), top)); });
  return max_of(top);
}

float largest_magnitude_in_rows(const float* first, int64_t stride, int64_t rows, int64_t columns) {
  // As integers, magnitudes keep their order, and infinity and NaN are the largest.
  Words largest = word(0);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_span(columns, [&](auto span) HWY_ATTR {
      const Floats elements = span.padded(span.load(first + row * stride), splat(0));
      largest = hn::Max(largest, hn::BitCast(kWords, hn::Abs(elements)));
    });
  }
  const auto result = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kWords, largest)));
  return std::isfinite(result) ? result : NAN;
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {
namespace {

/// With fewer, looking for dead keys costs about as much as attending to them.
constexpr int64_t kFewestQueries = 8;
constexpr int64_t kFewestKeys = 32;
/// Between a mask and a bias: the mildest mask in use is -10000.
constexpr float kLeastGap = 5000;
constexpr float kNoGap = std::numeric_limits<float>::infinity();

/// Of some rows of a head's matrix.
float largest_in_head(const HeadMatrices<const void>& matrices, int64_t offset, KeyRange rows,
                      int64_t columns, Workspace& workspace) {
  const auto largest_in = SARDONYX_DISPATCH(largest_magnitude_in_rows);
  offset += rows.begin * matrices.row_stride;
  if (matrices.encoding == Encoding::kFloat && matrices.column_stride == 1)
    return largest_in(static_cast<const float*>(matrices.data) + offset, matrices.row_stride, rows.size(),
                      columns);
  constexpr int64_t kBand = 64;
  const ScratchScope scope(workspace);
  float* band = workspace.scratch<float>(kBand * columns);
  float largest = 0;
  for (int64_t first = 0; first < rows.size() && !std::isnan(largest); first += kBand) {
    const int64_t count = std::min(kBand, rows.size() - first);
    decode_rows(matrices, offset + first * matrices.row_stride, count, columns, band, columns);
    largest = std::max(largest_in(band, columns, count, columns), largest);
  }
  return largest;
}

/// Whether an offset of 0 means that the masks leave the score alone.
bool zero_means_unmasked(const Attention& attention) {
  const ScoreMask& mask = attention.masks[0];
  return attention.mask_count == 1 &&
         (mask.holds_bools() ? mask.fill != 0 : mask.kind == ScoreMask::Kind::kAdd);
}

/// `offsets` has room for the keys.
LiveKeys live_keys(const Attention& attention, const AttentionHead& head, int64_t query, float* offsets) {
  const KeyRange window = attention.window(head, query);
  LiveKeys live = {window, kNoGap, false};
  if (window.size() == 0) return live;

  // A bias that hides neither end is not worth reading twice.
  const float first = mask_offsets(attention, head, query, {window.begin, window.begin + 1}, offsets);
  const float last = mask_offsets(attention, head, query, {window.end - 1, window.end}, offsets);
  const bool may_be_unmasked = zero_means_unmasked(attention) && first == 0 && last == 0;
  if (std::min(first, last) > -kLeastGap && !may_be_unmasked) return live;

  const float top = mask_offsets(attention, head, query, window, offsets);
  const auto offset_of = [&](int64_t key) { return offsets[key - window.begin]; };
  float highest_dead = kMaskedScore;
  const auto dies = [&](int64_t key) {
    if (!(top - offset_of(key) >= kLeastGap)) return false;
    highest_dead = std::max(highest_dead, offset_of(key));
    return true;
  };
  auto& [begin, end] = live.range;
  while (begin < end && dies(begin)) ++begin;
  while (begin < end && dies(end - 1)) --end;
  // Sums with a large offset are rounded coarsely.
  if (live.range != window) live.gap = std::min(top - highest_dead - std::abs(top) * 1e-6F, 1e30F);
  live.is_unmasked = zero_means_unmasked(attention) &&
                     largest_magnitude(offsets + (begin - window.begin), live.range.size()) == 0;
  return live;
}

/// Whether scores that the masks put `gap` apart leave the lower without weight, and no value spoils that 0.
bool is_decisive(float gap, const Attention& attention, const AttentionHead& head, Workspace& workspace) {
  const KeyRange queries = attention.needed_queries(head);
  const KeyRange keys = {attention.window(head, queries.begin).begin,
                         attention.window(head, queries.end - 1).end};
  const double bound = std::abs(attention.scale) * static_cast<double>(attention.depth) *
                       largest_in_head(attention.query, head.query, queries, attention.depth, workspace) *
                       largest_in_head(attention.key, head.key, keys, attention.depth, workspace);
  return 2 * bound + kVanishingDistance < gap &&
         !std::isnan(largest_in_head(attention.value, head.value, keys, attention.value_depth, workspace));
}

void adopt(const LiveKeys* live, const Attention& attention, AttentionHead& head, Workspace& workspace) {
  float gap = kNoGap;
  const KeyRange queries = attention.needed_queries(head);
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    gap = std::min(gap, live[query].gap);
    head.live_for_any = head.live_for_any.joined(live[query].range);
  }
  if (gap == kNoGap || is_decisive(gap, attention, head, workspace)) head.live = live;
}

}  // namespace

void mask_scores(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                 float* scores) {
  SARDONYX_DISPATCH(mask_scores)(attention, head, query, keys, scores);
}

float mask_offsets(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                   float* offsets) {
  return SARDONYX_DISPATCH(mask_offsets)(attention, head, query, keys, offsets);
}

float largest_magnitude(const float* elements, int64_t count) {
  return SARDONYX_DISPATCH(largest_magnitude_in_rows)(elements, 0, 1, count);
}

std::span<const AttentionHead> with_live_keys(const Attention& attention, Workspace& workspace) {
  const auto masks = std::span(attention.masks).first(attention.mask_count);
  if (masks.empty() || attention.queries < kFewestQueries || attention.keys < kFewestKeys ||
      std::ranges::count(masks, ScoreMask::Kind::kMultiply, &ScoreMask::kind) > 0)
    return attention.heads;

  // Neighbours under the same masks form a run, whose first head stands for all.
  const int64_t count = std::ssize(attention.heads);
  const std::span heads(workspace.scratch<AttentionHead>(count), count);
  auto* leaders = workspace.scratch<const AttentionHead*>(count);
  auto* run_of = workspace.scratch<int64_t>(count);
  int64_t runs = 0;
  const auto masking = [](const AttentionHead& head) {
    return std::tie(head.masks, head.key_count, head.position, head.needed_queries);
  };
  for (int64_t i = 0; i < count; ++i) {
    heads[i] = attention.heads[i];
    if (i == 0 || masking(heads[i]) != masking(heads[i - 1])) leaders[runs++] = &heads[i];
    run_of[i] = runs - 1;
  }

  const int64_t queries = attention.queries;
  const bool queries_are_alike =
      std::min(attention.left_window, attention.right_window) == Attention::kUnbounded &&
      std::ranges::all_of(masks, [](const ScoreMask& mask) { return mask.values.row_stride == 0; });
  auto* live = workspace.scratch<LiveKeys>(checked_multiply(runs, queries));
  workspace.parallel_ranges(
      runs * queries, queries_are_alike ? 4 : attention.keys + 100,
      [&](int64_t begin, int64_t end, Workspace& local) {
        float* offsets = local.scratch<float>(attention.keys);
        for (int64_t run = begin / queries; run * queries < end; ++run) {
          LiveKeys* own = live + run * queries;
          const KeyRange part =
              attention.needed_queries(*leaders[run]).within({begin - run * queries, end - run * queries});
          for (int64_t query = part.begin; query < part.end; ++query) {
            own[query] = queries_are_alike && query > part.begin
                             ? own[part.begin]
                             : live_keys(attention, *leaders[run], query, offsets);
          }
        }
      });
  workspace.parallel_ranges(count, (queries + 2 * attention.keys) * attention.depth / 8,
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              for (int64_t i = begin; i < end; ++i)
                                adopt(live + run_of[i] * queries, attention, heads[i], local);
                            });
  return heads;
}

}  // namespace sardonyx::kernels
#endif
