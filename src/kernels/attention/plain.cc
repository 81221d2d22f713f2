#include <cmath>
#include <numeric>

#include "kernels/attention/attention.h"

namespace sardonyx::kernels {
namespace {

double element(const HeadMatrices<const void>& matrices, int64_t offset, int64_t row, int64_t column) {
  return decode_element(matrices, offset + row * matrices.row_stride + column * matrices.column_stride);
}

/// Reads one row of a matrix at a time, as doubles.
class RowReader {
 public:
  RowReader(const HeadMatrices<const void>& matrices, int64_t offset, int64_t size, Workspace& workspace)
      : matrices_(matrices),
        offset_(offset),
        floats_(workspace.scratch<float>(size)),
        row_(workspace.scratch<double>(size), size) {}

  std::span<const double> read(int64_t row) const {
    const int64_t size = std::ssize(row_);
    if (matrices_.encoding == Encoding::kDouble) {
      for (int64_t i = 0; i < size; ++i) row_[i] = element(matrices_, offset_, row, i);
    } else {
      decode_rows(matrices_, offset_ + row * matrices_.row_stride, 1, size, floats_, size);
      std::copy_n(floats_, size, row_.begin());
    }
    return row_;
  }

 private:
  const HeadMatrices<const void>& matrices_;
  int64_t offset_;
  float* floats_;
  std::span<double> row_;
};

void put(void* data, Encoding encoding, int64_t i, double value) {
  if (encoding == Encoding::kDouble) {
    static_cast<double*>(data)[i] = value;
  } else {
    static_cast<float*>(data)[i] = static_cast<float>(value);
  }
}

double masked(double score, const ScoreMask& mask, int64_t offset, int64_t query, int64_t key) {
  using enum ScoreMask::Kind;
  if (mask.holds_bools()) {
    const bool set = *mask.address(offset, query, key) != std::byte{0};
    return set == (mask.kind == kKeepWhereTrue) ? score : mask.fill;
  }
  const double term = element(mask.values, offset, query, key);
  if (mask.kind == kAtLeast) return std::max(score, term);
  if (mask.kind == kAtMost) return std::min(score, term);
  // A mask near the lowest float swallows the score only if the sum is rounded as the model's would be.
  const double result = mask.kind == kMultiply ? score * term : score + term;
  return mask.values.encoding == Encoding::kDouble ? result : static_cast<float>(result);
}

void normalize(const Attention& attention, double sink, std::span<double> scores) {
  double peak = sink;
  for (const double score : scores) peak = std::max(peak, score);
  if (peak == kMaskedScore) peak = 0;
  double sum = std::exp(sink - peak);
  for (double& score : scores) sum += score = std::exp(score - peak);
  const bool zeros = (sum == 0 && attention.zero_rows != Attention::ZeroRows::kNone) ||
                     (std::isnan(sum) && attention.zero_rows == Attention::ZeroRows::kAllNan);
  for (double& score : scores) score = zeros ? 0 : score / sum;
}

void attend_row(const Attention& attention, int64_t row, Workspace& workspace) {
  const ScratchScope scope(workspace);
  const std::span scores(workspace.scratch<double>(attention.keys), attention.keys);
  const AttentionHead& head = attention.heads[row / attention.queries];
  const int64_t query = row % attention.queries;
  const KeyRange visible = attention.visible_keys(head, query);
  const auto report = [&](Attention::ScoreStage stage) {
    if (attention.scores == nullptr || attention.score_stage != stage) return;
    for (int64_t key = 0; key < attention.keys; ++key) {
      put(attention.scores, attention.output.encoding, row * attention.keys + key, scores[key]);
    }
  };

  const RowReader queries(attention.query, head.query, attention.depth, workspace);
  const RowReader keys(attention.key, head.key, attention.depth, workspace);
  const std::span<const double> features = queries.read(query);
  for (int64_t key = 0; key < attention.keys; ++key)
    scores[key] =
        std::inner_product(features.begin(), features.end(), keys.read(key).begin(), 0.0) * attention.scale;
  report(Attention::ScoreStage::kScaled);
  if (attention.softcap != 0) {
    for (double& score : scores) score = attention.softcap * std::tanh(score / attention.softcap);
  }
  report(Attention::ScoreStage::kCapped);
  for (int64_t key = 0; key < attention.keys; ++key) {
    const bool is_visible = key >= visible.begin && key < visible.end;
    if (!is_visible) scores[key] = kMaskedScore;
    for (int i = 0; is_visible && i < attention.mask_count; ++i) {
      scores[key] = masked(scores[key], attention.masks[i], head.masks[i], query, key);
    }
  }
  report(Attention::ScoreStage::kMasked);
  normalize(attention, head.sink, scores);
  report(Attention::ScoreStage::kNormalized);

  const int64_t size = attention.value_depth;
  const RowReader values(attention.value, head.value, size, workspace);
  auto* sums = workspace.scratch<double>(size);
  std::fill_n(sums, size, 0.0);
  for (int64_t key = visible.begin; key < visible.end; ++key) {
    const std::span<const double> value = values.read(key);
    for (int64_t i = 0; i < size; ++i) sums[i] += scores[key] * value[i];
  }
  const HeadMatrices<void>& output = attention.output;
  for (int64_t i = 0; i < size; ++i)
    put(output.data, output.encoding, head.output + query * output.row_stride + i * output.column_stride,
        sums[i]);
}

}  // namespace

void attend_plainly(const Attention& attention, Workspace& workspace) {
  const int64_t row_cost = attention.keys * (attention.depth + attention.value_depth + 8) * 3;
  workspace.parallel_ranges(std::ssize(attention.heads) * attention.queries, row_cost,
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              for (int64_t row = begin; row < end; ++row) attend_row(attention, row, local);
                            });
}

}  // namespace sardonyx::kernels
