// A state's columns never meet, so a strip of them stays in the first-level cache while all the tokens pass.

#include "kernels/recurrent/linear_attention.h"

#include "base/stop_checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/linear_attention.cc"
#include "kernels/simd/foreach_isa.h"

#include "kernels/recurrent/copy_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kVectors = 4;
constexpr int64_t kStripColumns = kVectors * kLanes;

/// Some columns of one state, padded with zeros to rows of `kStripColumns`.
class Strip {
 public:
  Strip(float* rows, int64_t depth) : rows_(rows), depth_(depth) {}

  /// `out = factor * weights S`
  void read(const float* weights, float factor, float* out) const {
    // Two sets of sums hide the latency of a multiply-add.
    Floats even[kVectors];
    Floats odd[kVectors];
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kVectors; ++j) even[j] = odd[j] = splat(0);
    int64_t i = 0;
    for (; i + 1 < depth_; i += 2) {
      add_row(i, weights[i], even);
      add_row(i + 1, weights[i + 1], odd);
    }
    if (i < depth_) add_row(i, weights[i], even);
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kVectors; ++j)
      store(hn::Mul(hn::Add(even[j], odd[j]), splat(factor)), out + j * kLanes);
  }

  /// `S = keep * S + key' update`, where `keeps` advances by `keep_stride` from row to row.
  void write(const float* keeps, int64_t keep_stride, const float* key, const float* update) const {
    Floats updates[kVectors];
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kVectors; ++j) updates[j] = load(update + j * kLanes);
    float* row = rows_;
    for (int64_t i = 0, depth = depth_; i < depth; ++i, row += kStripColumns) {
      const Floats keep = splat(keeps[i * keep_stride]);
      const Floats weight = splat(key[i]);
      HWY_UNROLL(4)
      for (int64_t j = 0; j < kVectors; ++j)
        store(hn::MulAdd(weight, updates[j], hn::Mul(keep, load(row + j * kLanes))), row + j * kLanes);
    }
  }

 private:
  HWY_INLINE void add_row(int64_t i, float weight, Floats (&sums)[kVectors]) const {
    HWY_UNROLL(4)
    for (int64_t j = 0; j < kVectors; ++j)
      sums[j] = hn::MulAdd(splat(weight), load(rows_ + i * kStripColumns + j * kLanes), sums[j]);
  }

  float* rows_;
  int64_t depth_;
};

void advance_strip(const LinearAttention& attention, const TokenRun& run, int64_t head, int64_t column,
                   Workspace& workspace) {
  static constexpr float kKeepAll = 1;
  const int64_t heads = attention.values.heads;
  const int64_t depth = attention.keys.size;
  const int64_t width = attention.values.size;
  const int64_t columns = std::min(kStripColumns, width - column);
  const int64_t readers = std::max<int64_t>(attention.queries.heads / heads, 1);
  const float scale = attention.scale != 0 ? attention.scale : 1 / std::sqrt(static_cast<float>(depth));
  const auto of_head = [&](const TokenHeads& operand) {
    return Matrix<float>{operand.data != nullptr ? operand.at(0, head * operand.heads / heads) : &kKeepAll,
                         operand.data != nullptr ? operand.token_stride : 0, operand.size > 1 ? 1 : 0};
  };
  const Matrix<float> queries = of_head(attention.queries);
  const Matrix<float> keys = of_head(attention.keys);
  const Matrix<float> keeps = of_head(attention.keeps);
  const Matrix<float> rates = of_head(attention.rates);

  const ScratchScope scope(workspace);
  float* rows = workspace.scratch<float>(depth * kStripColumns);
  float* kept_key = workspace.scratch<float>(depth);
  const int64_t row_stride = attention.is_transposed ? 1 : width;
  const int64_t column_stride = attention.is_transposed ? depth : 1;
  const int64_t start = head * depth * width + column * column_stride;
  if (columns < kStripColumns) std::fill_n(rows, depth * kStripColumns, 0.0F);
  copy_matrix({run.past != nullptr ? run.past + start : nullptr, row_stride, column_stride},
              {rows, kStripColumns}, depth, columns);

  const Strip state(rows, depth);
  HWY_ALIGN float update[kStripColumns] = {};
  HWY_ALIGN float recalled[kStripColumns];
  StopChecks checks(workspace);
  for (int64_t token = run.first; token < run.first + run.count; ++token) {
    checks.count(4 * depth * (readers + 2) + 100);
    const float* key = keys.data + token * keys.row_stride;
    const float* keep = keeps.data + token * keeps.row_stride;
    const float* value = attention.values.at(token, head) + column;
    if (attention.rates.data != nullptr) {
      for_each_span(depth, [&](auto span) HWY_ATTR {
        span.store(hn::Mul(span.load(key), keeps.column_stride != 0 ? span.load(keep) : splat(*keep)),
                   kept_key);
      });
      state.read(kept_key, 1, recalled);
      const Floats rate = splat(rates.data[token * rates.row_stride]);
      for_each_span(columns, [&](auto span) HWY_ATTR {
        span.store(hn::Mul(rate, hn::Sub(span.load(value), span.load(recalled))), update);
      });
    } else {
      std::copy_n(value, columns, update);
    }
    state.write(keep, keeps.column_stride, key, update);
    if (attention.updates != nullptr)
      std::copy_n(update, columns, attention.updates + (token * heads + head) * width + column);
    for (int64_t reader = 0; reader < readers; ++reader) {
      state.read(queries.data + token * queries.row_stride + reader * depth, scale, recalled);
      std::copy_n(recalled, columns,
                  attention.results + ((token * heads + head) * readers + reader) * width + column);
    }
  }
  copy_matrix({rows, kStripColumns}, {run.present + start, row_stride, column_stride}, depth, columns);
}

}  // namespace

void attend_linearly(const LinearAttention& attention, std::span<const TokenRun> runs, Workspace& workspace) {
  const int64_t heads = attention.values.heads;
  const int64_t strips = ceil_div(attention.values.size, kStripColumns);
  int64_t longest = 0;
  for (const TokenRun& run : runs) longest = std::max(longest, run.count);
  workspace.parallel_ranges(std::ssize(runs) * heads * strips, (longest + 2) * attention.keys.size * 10,
                            [&](int64_t begin, int64_t end, Workspace& local) HWY_ATTR {
                              for (int64_t i = begin; i < end; ++i) {
                                advance_strip(attention, runs[i / strips / heads], i / strips % heads,
                                              i % strips * kStripColumns, local);
                              }
                            });
}

}  // namespace sardonyx::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::kernels {

void attend_linearly(const LinearAttention& attention, std::span<const TokenRun> runs, Workspace& workspace) {
  SARDONYX_DISPATCH(attend_linearly)(attention, runs, workspace);
}

}  // namespace sardonyx::kernels
#endif
