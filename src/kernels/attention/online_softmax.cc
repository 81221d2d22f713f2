#include "kernels/attention/online_softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/online_softmax.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/simd/math-inl.h"
#include "kernels/simd/span-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

/// What a sum that is relative to `own` must be multiplied by to become relative to `peak`.
HWY_INLINE float share_of(float own, float peak) {
  return hn::GetLane(exp_nonpositive(splat(own - (peak == kMaskedScore ? 0 : peak))));
}

/// What weights of zero make of the values: zeros, unless some are not finite.
void weigh_by_zero(const Attention& attention, const AttentionHead& head, float* sums) {
  const HeadMatrices<const void>& values = attention.value;
  std::fill_n(sums, attention.value_depth, 0.0F);
  for (int64_t key = 0; key < head.key_count; ++key) {
    const int64_t row = head.value + key * values.row_stride;
    for (int64_t i = 0; i < attention.value_depth; ++i)
      sums[i] += 0 * static_cast<float>(decode_element(values, row + i * values.column_stride));
  }
}

}  // namespace

void merge_softmax(const RunningSoftmax& other, int64_t rows, int64_t value_depth,
                   const RunningSoftmax& running) {
  for (int64_t row = 0; row < rows; ++row) {
    const float peak = std::max(running.peaks[row], other.peaks[row]);
    const float keep = share_of(std::exchange(running.peaks[row], peak), peak);
    const float weight = share_of(other.peaks[row], peak);
    running.sums[row] = running.sums[row] * keep + other.sums[row] * weight;
    float* outputs = running.outputs + row * value_depth;
    for_each_span(value_depth, [&](auto span) HWY_ATTR {
      const Floats terms = span.load(other.outputs + row * value_depth);
      span.store(hn::MulAdd(terms, splat(weight), hn::Mul(span.load(outputs), splat(keep))), outputs);
    });
  }
}

void write_attended(const Attention& attention, QueryRows rows, const RunningSoftmax& running) {
  const HeadMatrices<void>& output = attention.output;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const auto [head, query] = rows[row];
    float* from = running.outputs + row * attention.value_depth;
    float* to = static_cast<float*>(output.data) + head->output + query * output.row_stride;
    float sum = running.sums[row];
    float keep = 1;
    if (head->sink != kMaskedScore) {
      const float peak = std::max(running.peaks[row], head->sink);
      keep = share_of(running.peaks[row], peak);
      sum = sum * keep + share_of(head->sink, peak);
    }
    if (sum == 0 && attention.zero_rows != Attention::ZeroRows::kNone) sum = 1;
    if (std::isnan(sum) && attention.zero_rows == Attention::ZeroRows::kAllNan) {
      weigh_by_zero(attention, *head, from);
      sum = 1;
    }
    const float factor = keep / sum;
    if (output.column_stride == 1) {
      for_each_span(attention.value_depth,
                    [&](auto span) HWY_ATTR { span.store(hn::Mul(span.load(from), splat(factor)), to); });
    } else {
      for (int64_t i = 0; i < attention.value_depth; ++i) to[i * output.column_stride] = from[i] * factor;
    }
  }
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void merge_softmax(const RunningSoftmax& other, int64_t rows, int64_t value_depth,
                   const RunningSoftmax& running) {
  SARDONYX_DISPATCH(merge_softmax)(other, rows, value_depth, running);
}

void write_attended(const Attention& attention, QueryRows rows, const RunningSoftmax& running) {
  SARDONYX_DISPATCH(write_attended)(attention, rows, running);
}

}  // namespace sardonyx::kernels
#endif
