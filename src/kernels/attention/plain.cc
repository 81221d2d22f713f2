#include <cmath>

#include "kernels/attention/attention.h"

namespace sardonyx::kernels {
namespace {

double element(const HeadMatrices<const void>& matrices, int64_t offset, int64_t row, int64_t column) {
  return decode_element(matrices, offset + row * matrices.row_stride + column * matrices.column_stride);
}

void put(void* data, Encoding encoding, int64_t i, double value) {
  if (encoding == Encoding::kDouble) {
    static_cast<double*>(data)[i] = value;
  } else {
    static_cast<float*>(data)[i] = static_cast<float>(value);
  }
}

double masked(double score, const ScoreMask& mask, int64_t offset, int64_t query, int64_t key) {
  if (mask.kind == ScoreMask::Kind::kAdd) {
    // A mask near the lowest float swallows the score only if the sum is rounded as the model's would be.
    const double sum = score + element(mask.values, offset, query, key);
    return mask.values.encoding == Encoding::kDouble ? sum : static_cast<float>(sum);
  }
  const bool set = *mask.address(offset, query, key) != std::byte{0};
  return set == (mask.kind == ScoreMask::Kind::kKeepWhereTrue) ? score : mask.fill;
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

void attend_row(const Attention& attention, int64_t row, std::span<double> scores) {
  const AttentionHead& head = attention.heads[row / attention.queries];
  const int64_t query = row % attention.queries;
  const KeyRange visible = attention.visible_keys(head, query);
  const auto report = [&](Attention::ScoreStage stage) {
    if (attention.scores == nullptr || attention.score_stage != stage) return;
    for (int64_t key = 0; key < attention.keys; ++key) {
      put(attention.scores, attention.output.encoding, row * attention.keys + key, scores[key]);
    }
  };

  for (int64_t key = 0; key < attention.keys; ++key) {
    double sum = 0;
    for (int64_t i = 0; i < attention.depth; ++i) {
      sum += element(attention.query, head.query, query, i) * element(attention.key, head.key, key, i);
    }
    scores[key] = sum * attention.scale;
  }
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

  const HeadMatrices<void>& output = attention.output;
  for (int64_t i = 0; i < attention.value_depth; ++i) {
    double sum = 0;
    for (int64_t key = visible.begin; key < visible.end; ++key) {
      sum += scores[key] * element(attention.value, head.value, key, i);
    }
    put(output.data, output.encoding, head.output + query * output.row_stride + i * output.column_stride,
        sum);
  }
}

}  // namespace

void attend_plainly(const Attention& attention, Workspace& workspace) {
  const int64_t row_cost = attention.keys * (attention.depth + attention.value_depth + 8) * 3;
  workspace.parallel_ranges(std::ssize(attention.heads) * attention.queries, row_cost,
                            [&](int64_t begin, int64_t end, Workspace& local) {
                              const std::span scores(local.scratch<double>(attention.keys), attention.keys);
                              for (int64_t row = begin; row < end; ++row) attend_row(attention, row, scores);
                            });
}

}  // namespace sardonyx::kernels
