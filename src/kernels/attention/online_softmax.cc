#include "kernels/attention/online_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/online_softmax.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"
#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// Replaces each vector of `row` with `change(span, vector)`, and returns the largest result.
template <class Change>
HWY_INLINE float update_row(float* row, int64_t count, const Change& change) {
  Floats peak = splat(kMaskedScore);
  for_each_span(count, [&](auto span) HWY_ATTR {
    const Floats scores = change(span, span.load(row));
    span.store(scores, row);
    peak = hn::Max(peak, span.padded(scores, splat(kMaskedScore)));
  });
  return max_of(peak);
}

template <bool kWhole>
HWY_INLINE auto false_flags(VectorSpan<kWhole> span, const uint8_t* flags) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  const hn::RebindToSigned<FloatTag> integers;
  uint8_t rest[kLanes] = {};
  if constexpr (!kWhole) std::memcpy(rest, flags + span.start, span.count);
  const auto widened = hn::PromoteTo(integers, hn::LoadU(bytes, kWhole ? flags + span.start : rest));
  return hn::RebindMask(kF32, hn::Eq(widened, hn::Zero(integers)));
}

HWY_INLINE float scale_row(float* row, int64_t count, float scale, float shift) {
  return update_row(row, count,
                    [&](auto, Floats x) HWY_ATTR { return hn::MulAdd(x, splat(scale), splat(shift)); });
}

/// Scales the row, and applies the mask's elements from `offset` on.
HWY_INLINE float mask_row(float* row, int64_t count, float scale, const ScoreMask& mask, int64_t offset) {
  const bool is_uniform = mask.values.column_stride == 0;
  if (mask.kind == ScoreMask::Kind::kAdd) {
    const float* terms = static_cast<const float*>(mask.values.data) + offset;
    if (is_uniform) return scale_row(row, count, scale, *terms);
    return update_row(row, count, [&](auto span, Floats x) HWY_ATTR {
      return hn::MulAdd(x, splat(scale), span.load(terms));
    });
  }
  const uint8_t* flags = static_cast<const uint8_t*>(mask.values.data) + offset;
  const bool keeps_true = mask.kind == ScoreMask::Kind::kKeepWhereTrue;
  const Floats fill = splat(mask.fill);
  return update_row(row, count, [&](auto span, Floats x) HWY_ATTR {
    x = hn::Mul(x, splat(scale));
    if (is_uniform) return (*flags != 0) == keeps_true ? x : fill;
    return keeps_true ? hn::IfThenElse(false_flags(span, flags), fill, x)
                      : hn::IfThenElse(false_flags(span, flags), x, fill);
  });
}

/// Makes scores of the products of one query with `keys`, and returns the largest.
HWY_INLINE float score_row(const Attention& attention, const AttentionHead& head, int64_t query,
                           KeyRange keys, float* row) {
  const int64_t count = keys.end - keys.begin;
  auto scale = static_cast<float>(attention.scale);
  if (attention.softcap != 0) {
    const Floats inner = splat(scale / attention.softcap);
    update_row(row, count, [&](auto, Floats x) HWY_ATTR { return tanh(hn::Mul(x, inner)); });
    scale = attention.softcap;
  }
  if (attention.mask_count == 0) return scale_row(row, count, scale, 0);
  float peak = 0;
  for (int i = 0; i < attention.mask_count; ++i) {
    const ScoreMask& mask = attention.masks[i];
    peak = mask_row(row, count, i == 0 ? scale : 1, mask,
                    head.masks[i] + query * mask.values.row_stride + keys.begin * mask.values.column_stride);
  }
  return peak;
}

HWY_INLINE float exponentiate(float* row, int64_t count, float peak) {
  const Floats shift = splat(peak);
  Floats sum = splat(0);
  // The polynomial is one long chain of dependent instructions, so several are interleaved.
  constexpr int64_t kChains = 4;
  for (; count >= kChains * kLanes; count -= kChains * kLanes, row += kChains * kLanes) {
    Floats weights[kChains];
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kChains; ++i)
      weights[i] = exp_nonpositive(hn::Sub(load(row + i * kLanes), shift));
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kChains; ++i) store(weights[i], row + i * kLanes);
    sum = hn::Add(sum, hn::Add(hn::Add(weights[0], weights[1]), hn::Add(weights[2], weights[3])));
  }
  for_each_span(count, [&](auto span) HWY_ATTR {
    const Floats weights = span.padded(exp_nonpositive(hn::Sub(span.load(row), shift)), splat(0));
    span.store(weights, row);
    sum = hn::Add(sum, weights);
  });
  return sum_of(sum);
}

HWY_INLINE void multiply_row(const float* from, Floats factor, float* to, int64_t count) {
  for_each_span(count, [&](auto span) HWY_ATTR { span.store(hn::Mul(span.load(from), factor), to); });
}

/// What weights of zero make of the values: zeros, unless some are not finite.
void weigh_by_zero(const Attention& attention, const AttentionHead& head, float* sums) {
  const HeadMatrices<const void>& values = attention.value;
  std::fill_n(sums, attention.value_depth, 0.0F);
  for (int64_t key = 0; key < head.key_count; ++key) {
    const float* row = static_cast<const float*>(values.data) + head.value + key * values.row_stride;
    for (int64_t i = 0; i < attention.value_depth; ++i) sums[i] += 0 * row[i * values.column_stride];
  }
}

}  // namespace

void weigh_scores(const Attention& attention, const AttentionHead& head, const ScoreTile& tile,
                  const RunningSoftmax& running) {
  const int64_t width = tile.keys.end - tile.keys.begin;
  // Finding the peaks of several rows first keeps the exponentials from waiting for each.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < tile.queries; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, tile.queries - first);
    float peaks[kRowsAtOnce];
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t query = tile.first_query + first + i;
      float* row = tile.data + (first + i) * tile.stride;
      const KeyRange visible = attention.visible_keys(head, query);
      const int64_t begin = std::clamp<int64_t>(visible.begin - tile.keys.begin, 0, width);
      const int64_t end = std::clamp<int64_t>(visible.end - tile.keys.begin, begin, width);
      std::fill(row, row + begin, kMaskedScore);
      std::fill(row + end, row + width, kMaskedScore);
      peaks[i] = running.peaks[first + i];
      if (begin == end) continue;
      const KeyRange keys = {tile.keys.begin + begin, tile.keys.begin + end};
      peaks[i] = std::max(peaks[i], score_row(attention, head, query, keys, row + begin));
    }
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = first + i;
      const float previous = std::exchange(running.peaks[row], peaks[i]);
      if (previous != kMaskedScore) {
        const Floats factor = exp_nonpositive(splat(previous - peaks[i]));
        float* outputs = running.outputs + row * attention.value_depth;
        multiply_row(outputs, factor, outputs, attention.value_depth);
        running.sums[row] *= hn::GetLane(factor);
      }
      running.sums[row] +=
          exponentiate(tile.data + row * tile.stride, width, peaks[i] == kMaskedScore ? 0 : peaks[i]);
    }
  }
}

void merge_softmax(const RunningSoftmax& other, int64_t queries, int64_t value_depth,
                   const RunningSoftmax& running) {
  for (int64_t row = 0; row < queries; ++row) {
    const float peak = std::max(running.peaks[row], other.peaks[row]);
    const float shift = peak == kMaskedScore ? 0 : peak;
    const Floats keep = exp_nonpositive(splat(std::exchange(running.peaks[row], peak) - shift));
    const Floats weight = exp_nonpositive(splat(other.peaks[row] - shift));
    running.sums[row] = running.sums[row] * hn::GetLane(keep) + other.sums[row] * hn::GetLane(weight);
    float* outputs = running.outputs + row * value_depth;
    for_each_span(value_depth, [&](auto span) HWY_ATTR {
      const Floats terms = span.load(other.outputs + row * value_depth);
      span.store(hn::MulAdd(terms, weight, hn::Mul(span.load(outputs), keep)), outputs);
    });
  }
}

void write_attended(const Attention& attention, const AttentionHead& head, int64_t first_query,
                    int64_t queries, const RunningSoftmax& running) {
  const HeadMatrices<void>& output = attention.output;
  for (int64_t row = 0; row < queries; ++row) {
    float* from = running.outputs + row * attention.value_depth;
    float* to = static_cast<float*>(output.data) + head.output + (first_query + row) * output.row_stride;
    float sum = running.sums[row];
    if (sum == 0 && attention.zero_rows != Attention::ZeroRows::kNone) sum = 1;
    if (std::isnan(sum) && attention.zero_rows == Attention::ZeroRows::kAllNan) {
      weigh_by_zero(attention, head, from);
      sum = 1;
    }
    if (output.column_stride == 1) {
      multiply_row(from, splat(1 / sum), to, attention.value_depth);
    } else {
      for (int64_t i = 0; i < attention.value_depth; ++i) to[i * output.column_stride] = from[i] * (1 / sum);
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void weigh_scores(const Attention& attention, const AttentionHead& head, const ScoreTile& tile,
                  const RunningSoftmax& running) {
  SARDONYX_DISPATCH(weigh_scores)(attention, head, tile, running);
}

void merge_softmax(const RunningSoftmax& other, int64_t queries, int64_t value_depth,
                   const RunningSoftmax& running) {
  SARDONYX_DISPATCH(merge_softmax)(other, queries, value_depth, running);
}

void write_attended(const Attention& attention, const AttentionHead& head, int64_t first_query,
                    int64_t queries, const RunningSoftmax& running) {
  SARDONYX_DISPATCH(write_attended)(attention, head, first_query, queries, running);
}

}  // namespace sardonyx::kernels
#endif
