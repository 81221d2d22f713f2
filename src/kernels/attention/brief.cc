// Attention over a handful of tokens, where setting up tiles would take longer than the arithmetic. Operands
// are read where they lie, and each stage serves all rows, so that their latencies overlap.

#include "kernels/attention/online_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/brief.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/attention/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

const float* row_of(const HeadMatrices<const void>& matrices, int64_t offset, int64_t row) {
  return static_cast<const float*>(matrices.data) + offset + row * matrices.row_stride;
}

/// Writes whole groups of `kSummed` products.
HWY_INLINE void multiply_keys(const Attention& attention, const QueryRow& row, KeyRange keys, float* scores) {
  const float* query = row_of(attention.query, row.head->query, row.query);
  const Floats factor = splat(query_factor(attention));
  for (int64_t first = keys.begin; first < keys.end; first += kSummed, scores += kSummed) {
    const float* from[kSummed];
    Floats sums[kSummed];
    HWY_UNROLL(4)
    for (int i = 0; i < kSummed; ++i) {
      from[i] = row_of(attention.key, row.head->key, std::min(first + i, keys.end - 1));
      sums[i] = splat(0);
    }
    for (int64_t column = 0; column < attention.depth; column += kLanes) {
      const Floats features = hn::Mul(load(query + column), factor);
      HWY_UNROLL(4)
      for (int i = 0; i < kSummed; ++i) sums[i] = hn::MulAdd(load(from[i] + column), features, sums[i]);
    }
    store_sums(sums, scores);
  }
}

/// Turns the products into weights.
HWY_INLINE void weigh(const Attention& attention, const QueryRow& row, KeyRange keys, float* scores,
                      float& peak, float& sum) {
  Floats peaks = splat(kMaskedScore);
  for (int64_t start = 0; start < keys.size(); start += kLanes) {
    const VectorSpan<false> span = {start, std::min(kLanes, keys.size() - start)};
    Floats vector = load(scores + start);
    for (int i = 0; i < attention.mask_count; ++i) {
      const ScoreMask& mask = attention.masks[i];
      const std::byte* terms = mask.address(row.head->masks[i], row.query, keys.begin);
      vector = masked(
          vector,
          mask.holds_bools() ? load_as<Encoding::kInt8>(terms, span) : load_as<Encoding::kFloat>(terms, span),
          mask.kind, splat(mask.fill));
    }
    vector = span.padded(vector, splat(kMaskedScore));
    store(vector, scores + start);
    peaks = hn::Max(peaks, vector);
  }
  peak = max_of(peaks);
  const Floats shift = splat(peak == kMaskedScore ? 0 : peak);
  Floats sums = splat(0);
  for (int64_t start = 0; start < keys.size(); start += kLanes) {
    const Floats weights = exp_nonpositive(hn::Sub(load(scores + start), shift));
    store(weights, scores + start);
    sums = hn::Add(sums, weights);
  }
  sum = sum_of(sums);
}

template <int kVectors>
HWY_INLINE void add_values(const float* values, int64_t stride, const float* weights, int64_t count,
                           float* to) {
  Floats sums[kVectors];
  HWY_UNROLL(4)
  for (Floats& sum : sums) sum = splat(0);
  for (int64_t key = 0; key < count; ++key, values += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      sums[v] = hn::MulAdd(load(values + v * kLanes), splat(weights[key]), sums[v]);
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) store(sums[v], to + v * kLanes);
}

}  // namespace

bool can_attend_briefly(const Attention& attention) {
  const auto holds_rows = [](const HeadMatrices<const void>& matrices) {
    return matrices.encoding == Encoding::kFloat && matrices.column_stride == 1;
  };
  const auto masks = std::span(attention.masks).first(attention.mask_count);
  return holds_rows(attention.query) && holds_rows(attention.key) && holds_rows(attention.value) &&
         attention.depth % kLanes == 0 && attention.value_depth % kLanes == 0 && attention.softcap == 0 &&
         std::ranges::all_of(masks, [](const ScoreMask& mask) { return mask.values.column_stride == 1; });
}

void attend_briefly(const Attention& attention, QueryRows rows, KeyRange keys,
                    const RunningSoftmax& running) {
  static_assert(kMostBriefKeys % kLanes == 0 && kMostBriefKeys % kSummed == 0);
  float scores[kMostBriefRows][kMostBriefKeys];
  KeyRange seen[kMostBriefRows];
  const int64_t count = std::ssize(rows);
  for (int64_t i = 0; i < count; ++i) {
    seen[i] = attention.visible_keys(*rows[i].head, rows[i].query).within(keys);
    for (int64_t start = 0; start < seen[i].size(); start += kLanes) store(splat(0), scores[i] + start);
    multiply_keys(attention, rows[i], seen[i], scores[i]);
  }
  for (int64_t i = 0; i < count; ++i)
    weigh(attention, rows[i], seen[i], scores[i], running.peaks[i], running.sums[i]);
  const int64_t depth = attention.value_depth;
  const int64_t stride = attention.value.row_stride;
  for (int64_t i = 0; i < count; ++i) {
    const float* values = row_of(attention.value, rows[i].head->value, seen[i].begin);
    float* to = running.outputs + i * depth;
    int64_t column = 0;
    for (; column + 4 * kLanes <= depth; column += 4 * kLanes)
      add_values<4>(values + column, stride, scores[i], seen[i].size(), to + column);
    for (; column < depth; column += kLanes)
      add_values<1>(values + column, stride, scores[i], seen[i].size(), to + column);
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

bool can_attend_briefly(const Attention& attention) {
  return SARDONYX_DISPATCH(can_attend_briefly)(attention);
}

void attend_briefly(const Attention& attention, QueryRows rows, KeyRange keys,
                    const RunningSoftmax& running) {
  SARDONYX_DISPATCH(attend_briefly)(attention, rows, keys, running);
}

}  // namespace sardonyx::kernels
#endif
