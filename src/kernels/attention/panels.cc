// Attention for many rows. Each lane of a vector is a row, so the softmax needs no sum across lanes, and both
// products broadcast the keys' and values' elements from plain rows. Only the queries and the results are
// transposed, once.

#include "kernels/attention/online_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/panels.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// Browsers leave 15 of the 16 registers of x86.
constexpr int kMostVectors = HWY_ARCH_WASM ? 2 : 3;
/// Rows in a panel, and so floats in each line of its arrays.
constexpr int64_t kWidth = kMostVectors * kLanes;
constexpr int64_t kKeysInTile = 128;
/// Up to this many rows and keys, copying the keys and values costs more than it saves.
constexpr int64_t kLongestShortSequence = 32;
/// A product makes this many lines at once, or a divisor, so arrays are padded to it.
constexpr int kMostLines = 8;
constexpr bool kHasManyRegisters = kLanes == 16 || HWY_ARCH_ARM_A64;

/// Up to `kWidth` rows. Lanes beyond them repeat the last.
struct Panel {
  QueryRows rows;
  /// A line for each feature.
  float* queries;
  float* outputs;
  // One line each.
  float* peaks;
  float* sums;
  /// The keys that any of the rows sees, and those that all do.
  KeyRange seen_by_any = {};
  KeyRange seen_by_all = {0, Attention::kUnbounded};
  bool is_unmasked = true;
  /// Until then, the lines of the softmax are not set.
  bool has_started = false;

  int64_t lanes() const { return round_up(std::ssize(rows), kLanes); }
  const QueryRow& row(int64_t lane) const { return rows[std::min<size_t>(lane, rows.size() - 1)]; }
};

/// Sets `count` lines, in the panel's lanes only.
HWY_INLINE void fill_lines(const Panel& panel, float* lines, int64_t count, float value) {
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    for (int64_t i = 0; i < count; ++i) store(splat(value), lines + i * kWidth + lane);
  }
}

/// Some keys and their values, as rows of floats.
struct KeyTile {
  KeyRange range;
  const float* keys;
  const float* values;
  int64_t key_stride;
  int64_t value_stride;

  int64_t count() const { return range.end - range.begin; }
  KeyTile within(KeyRange other) const {
    const KeyRange part = range.within(other);
    const int64_t skipped = std::min(part.begin - range.begin, count());
    return {part, keys + skipped * key_stride, values + skipped * value_stride, key_stride, value_stride};
  }
};

KeyRange visible_keys(const Attention& attention, const QueryRow& row) {
  return attention.visible_keys(*row.head, row.query);
}

/// `to[i] = keep * to[i] + sum over k of a(i, k) * lines[k]`, for `count` lines of `to` and their padding.
/// Without `keep`, which is a line, `to` is not read.
template <int kVectors>
HWY_NOINLINE void multiply(const float* a, int64_t i_stride, int64_t k_stride, int64_t count, int64_t depth,
                           const float* lines, const float* keep, float* to) {
  constexpr int kLines = kVectors == 1 || kHasManyRegisters ? kMostLines : kMostLines / 2;
  for (int64_t first = 0; first < count; first += kLines, to += kLines * kWidth) {
    Floats sums[kLines][kVectors];
    const float* factors[kLines];
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i) {
      factors[i] = a + std::min(first + i, count - 1) * i_stride;
      HWY_UNROLL(3)
      for (Floats& sum : sums[i]) sum = splat(0);
    }
    const float* line = lines;
    HWY_UNROLL(2)
    for (int64_t k = 0; k != depth * k_stride; k += k_stride, line += kWidth) {
      Floats terms[kVectors];
      HWY_UNROLL(3)
      for (int v = 0; v < kVectors; ++v) terms[v] = load(line + v * kLanes);
      HWY_UNROLL(8)
      for (int i = 0; i < kLines; ++i) {
        const Floats factor = splat(factors[i][k]);
        HWY_UNROLL(3)
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, terms[v], sums[i][v]);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i) {
      HWY_UNROLL(3)
      for (int v = 0; v < kVectors; ++v) {
        float* at = to + i * kWidth + v * kLanes;
        store(keep != nullptr ? hn::MulAdd(load(keep + v * kLanes), load(at), sums[i][v]) : sums[i][v], at);
      }
    }
  }
}

void cap_scores(float softcap, const Panel& panel, int64_t count, float* scores) {
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    for (float* at = scores + lane; at < scores + count * kWidth; at += kWidth)
      store(hn::Mul(splat(softcap), tanh(load(at))), at);
  }
}

/// `scores` is the first of a line's vectors that belongs to the rows.
template <Encoding kEncoding>
void mask_lanes(const ScoreMask& mask, const LaneRows& rows, int64_t count, float* scores) {
  using Element = std::conditional_t<kEncoding == Encoding::kFloat, float, int8_t>;
  const ScoreMask::Kind kind = mask.kind;
  const Floats fill = splat(mask.fill);
  const auto apply = [&](int64_t key, Floats terms) HWY_ATTR {
    store(masked(load(scores + key * kWidth), terms, kind, fill), scores + key * kWidth);
  };
  if (mask.values.column_stride == 0) {
    float terms[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) terms[i] = *reinterpret_cast<const Element*>(rows[i]);
    for (int64_t key = 0; key < count; ++key) apply(key, load(terms));
  } else if (std::ranges::count(rows, rows[0]) == kLanes) {
    const auto* terms = reinterpret_cast<const Element*>(rows[0]);
    for (int64_t key = 0; key < count; ++key) apply(key, splat(terms[key]));
  } else {
    for_each_column<kEncoding>(rows, count, apply);
  }
}

void apply_mask(const Attention& attention, int index, const Panel& panel, KeyRange keys, float* scores) {
  const ScoreMask& mask = attention.masks[index];
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    LaneRows rows;
    for (int64_t i = 0; i < kLanes; ++i) {
      const auto [head, query] = panel.row(lane + i);
      rows[i] = mask.address(head->masks[index], query, keys.begin);
    }
    const auto apply = mask.holds_bools() ? mask_lanes<Encoding::kInt8> : mask_lanes<Encoding::kFloat>;
    apply(mask, rows, keys.end - keys.begin, scores + lane);
  }
}

/// Masks the keys at the tile's ends that only some of the rows see.
void apply_windows(const Attention& attention, const Panel& panel, KeyRange keys, float* scores) {
  const int64_t count = keys.end - keys.begin;
  const auto in_tile = [&](int64_t key) { return std::clamp<int64_t>(key - keys.begin, 0, count); };
  const int64_t all_begin = in_tile(panel.seen_by_all.begin);
  const int64_t all_end = std::max(all_begin, in_tile(panel.seen_by_all.end));
  if (all_begin == 0 && all_end == count) return;
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    float begins[kLanes];
    float ends[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      const KeyRange visible = visible_keys(attention, panel.row(lane + i));
      begins[i] = static_cast<float>(in_tile(visible.begin));
      ends[i] = static_cast<float>(in_tile(visible.end));
    }
    for (const KeyRange edge : {KeyRange{0, all_begin}, KeyRange{all_end, count}}) {
      for (int64_t key = edge.begin; key < edge.end; ++key) {
        const Floats index = splat(static_cast<float>(key));
        const auto sees = hn::And(hn::Ge(index, load(begins)), hn::Lt(index, load(ends)));
        float* at = scores + key * kWidth + lane;
        store(hn::IfThenElse(sees, load(at), splat(kMaskedScore)), at);
      }
    }
  }
}

/// Turns scores into the weights of their values. `keep` gets the share that earlier sums retain.
void weigh_scores(const Panel& panel, int64_t count, float* scores, float* keep) {
  static_assert(kMostLines % kChains == 0);
  fill_lines(panel, scores + count * kWidth, round_up(count, kChains) - count, kMaskedScore);
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    const float* end = scores + count * kWidth;
    const Floats previous = panel.has_started ? load(panel.peaks + lane) : splat(kMaskedScore);
    Floats peak = previous;
    for (const float* at = scores + lane; at < end; at += kChains * kWidth) {
      peak = hn::Max(peak, hn::Max(hn::Max(load(at), load(at + kWidth)),
                                   hn::Max(load(at + 2 * kWidth), load(at + 3 * kWidth))));
    }
    store(peak, panel.peaks + lane);
    const Floats shift = hn::IfThenZeroElse(hn::Eq(peak, splat(kMaskedScore)), peak);
    Floats sum = exponentiate(scores + lane, count, kWidth, shift);
    if (panel.has_started) {
      const Floats share = exp_nonpositive(hn::Sub(previous, shift));
      store(share, keep + lane);
      sum = hn::MulAdd(load(panel.sums + lane), share, sum);
    }
    store(sum, panel.sums + lane);
  }
}

void attend_to_tile(const Attention& attention, Panel& panel, const KeyTile& tile, float* scores) {
  static constexpr std::array kByVectors = {multiply<1>, multiply<2>, multiply<kMostVectors>};
  const auto product = kByVectors[panel.lanes() / kLanes - 1];
  product(tile.keys, tile.key_stride, 1, tile.count(), attention.depth, panel.queries, nullptr, scores);
  if (attention.softcap != 0) cap_scores(attention.softcap, panel, tile.count(), scores);
  for (int i = 0; !panel.is_unmasked && i < attention.mask_count; ++i)
    apply_mask(attention, i, panel, tile.range, scores);
  apply_windows(attention, panel, tile.range, scores);
  float keep[kWidth];
  weigh_scores(panel, tile.count(), scores, keep);
  product(tile.values, 1, tile.value_stride, attention.value_depth, tile.count(), scores,
          panel.has_started ? keep : nullptr, panel.outputs);
  panel.has_started = true;
}

Panel start_panel(const Attention& attention, QueryRows rows, Workspace& workspace) {
  const int64_t depth = attention.depth;
  const int64_t output_lines = round_up(attention.value_depth, kMostLines);
  Panel panel = {rows, workspace.scratch<float>(depth * kWidth),
                 workspace.scratch<float>(output_lines * kWidth), workspace.scratch<float>(kWidth),
                 workspace.scratch<float>(kWidth)};
  for (const QueryRow& row : rows) {
    const KeyRange visible = visible_keys(attention, row);
    panel.seen_by_any = panel.seen_by_any.joined(visible);
    panel.seen_by_all = panel.seen_by_all.within(visible);
    panel.is_unmasked =
        panel.is_unmasked && row.head->live != nullptr && row.head->live[row.query].is_unmasked;
  }

  const ScratchScope scope(workspace);
  const HeadMatrices<const void>& queries = attention.query;
  float* gathered = queries.column_stride != 1 ? workspace.scratch<float>(kLanes * depth) : nullptr;
  const Floats factor = splat(query_factor(attention));
  for (int64_t lane = 0; lane < panel.lanes(); lane += kLanes) {
    LaneRows from;
    for (int64_t i = 0; i < kLanes; ++i) {
      const auto [head, query] = panel.row(lane + i);
      from[i] = queries.address(head->query, query);
      if (gathered == nullptr) continue;
      const auto* features = reinterpret_cast<const float*>(from[i]);
      for (int64_t k = 0; k < depth; ++k) gathered[i * depth + k] = features[k * queries.column_stride];
    }
    if (gathered != nullptr) from = lane_rows(gathered, depth, kLanes);
    for_each_column<Encoding::kFloat>(from, depth, [&](int64_t k, Floats features) HWY_ATTR {
      store(hn::Mul(features, factor), panel.queries + k * kWidth + lane);
    });
  }
  return panel;
}

void finish_panel(const Panel& panel, int64_t value_depth, const RunningSoftmax& running) {
  if (!panel.has_started) {
    fill_lines(panel, panel.outputs, value_depth, 0);
    fill_lines(panel, panel.peaks, 1, kMaskedScore);
    fill_lines(panel, panel.sums, 1, 0);
  }
  std::copy_n(panel.peaks, panel.rows.size(), running.peaks);
  std::copy_n(panel.sums, panel.rows.size(), running.sums);
  kernels::decode_rows({panel.outputs, 1, kWidth}, 0, std::ssize(panel.rows), value_depth, running.outputs,
                       value_depth);
}

/// An odd number of cache lines, so that a walk down the rows finds room in every set of the cache.
int64_t spread_stride(int64_t floats) {
  constexpr int64_t kFloatsInLine = kCacheLine / sizeof(float);
  return (ceil_div(floats, kFloatsInLine) | 1) * kFloatsInLine;
}

/// One head's keys or values as rows of floats, a tile at a time.
class FloatRows {
 public:
  /// Rows that are such already are copied too, for the cache's sake, unless they are `seldom_read`.
  FloatRows(const HeadMatrices<const void>& matrices, int64_t offset, int64_t size, bool seldom_read,
            Workspace& workspace)
      : matrices_(matrices), offset_(offset), size_(size) {
    if (seldom_read && matrices.encoding == Encoding::kFloat && matrices.column_stride == 1 &&
        matrices.row_stride > 0)
      return;
    copy_ = workspace.scratch<float>(kKeysInTile * spread_stride(size));
  }

  int64_t stride() const { return copy_ != nullptr ? spread_stride(size_) : matrices_.row_stride; }

  const float* tile(KeyRange keys) const {
    const int64_t first = offset_ + keys.begin * matrices_.row_stride;
    if (copy_ == nullptr) return static_cast<const float*>(matrices_.data) + first;
    kernels::decode_rows(matrices_, first, keys.end - keys.begin, size_, copy_, stride());
    return copy_;
  }

 private:
  const HeadMatrices<const void>& matrices_;
  int64_t offset_;
  int64_t size_;
  float* copy_ = nullptr;
};

}  // namespace

void attend_in_panels(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace) {
  const int64_t count = ceil_div(std::ssize(rows), kWidth);
  const std::span panels(workspace.scratch<Panel>(count), count);
  KeyRange visible = {};
  for (int64_t i = 0; i < count; ++i) {
    const QueryRows own = rows.subspan(i * kWidth, std::min(kWidth, std::ssize(rows) - i * kWidth));
    panels[i] = start_panel(attention, own, workspace);
    visible = visible.joined(panels[i].seen_by_any);
  }
  const AttentionHead& head = *rows.front().head;
  const bool is_short = std::max<int64_t>(std::ssize(rows), keys.end - keys.begin) <= kLongestShortSequence;
  const FloatRows key(attention.key, head.key, attention.depth, is_short, workspace);
  const FloatRows value(attention.value, head.value, attention.value_depth, is_short, workspace);
  float* scores = workspace.scratch<float>(kKeysInTile * kWidth);

  // The tiles' limits must not depend on which other rows the task has.
  const int64_t end = std::min(keys.end, visible.end);
  for (int64_t first = keys.begin; first < end; first += kKeysInTile) {
    const KeyRange range = {std::max(first, visible.begin), std::min(first + kKeysInTile, end)};
    if (range.begin >= range.end) continue;
    workspace.check_stop();
    const KeyTile tile = {range, key.tile(range), value.tile(range), key.stride(), value.stride()};
    for (Panel& panel : panels) {
      const KeyTile seen = tile.within(panel.seen_by_any);
      if (seen.count() > 0) attend_to_tile(attention, panel, seen, scores);
    }
  }
  for (int64_t i = 0; i < count; ++i)
    finish_panel(panels[i], attention.value_depth, running.from(i * kWidth, attention.value_depth));
}

int64_t rows_in_panel() { return kWidth; }

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void attend_in_panels(const Attention& attention, QueryRows rows, KeyRange keys,
                      const RunningSoftmax& running, Workspace& workspace) {
  SARDONYX_DISPATCH(attend_in_panels)(attention, rows, keys, running, workspace);
}

int64_t rows_in_panel() { return SARDONYX_DISPATCH(rows_in_panel)(); }

}  // namespace sardonyx::kernels
#endif
