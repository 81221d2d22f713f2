#include "ops/attention/padding.h"

#include "tensor/shapes.h"

namespace sardonyx {

PaddingTerms padding_terms(const Tensor& mask, int64_t batch, int64_t keys, float padding_score,
                           Workspace& workspace) {
  const int32_t* entries = mask.data<int32_t>();
  const Shape& given = mask.shape();
  Shape shape = mask.rank() == 1 ? Shape{batch, 1, 1, keys}
                                 : Shape{given[0], 1, mask.rank() == 3 ? given[1] : 1, given.back()};
  float* terms = workspace.scratch<float>(element_count(shape));
  if (mask.rank() > 1) {
    std::transform(entries, entries + mask.size(), terms,
                   [&](int32_t flag) { return flag > 0 ? 0 : padding_score; });
  }
  for (int64_t sequence = 0; mask.rank() == 1 && sequence < batch; ++sequence) {
    const int64_t start = mask.size() == 2 * batch ? entries[batch + sequence] : 0;
    for (int64_t key = 0; key < keys; ++key)
      terms[sequence * keys + key] = key >= start && key < entries[sequence] ? 0 : padding_score;
  }
  return {terms, std::move(shape)};
}

void limit_queries(std::span<kernels::AttentionHead> heads, const Tensor& rows) {
  if (rows.size() == 0) return;
  require(rows.rank() == 2 && std::ssize(heads) % rows.shape()[0] == 0,
          "rows of the shape {} do not suit {} heads", rows.shape(), heads.size());
  const int64_t tokens = rows.shape()[1];
  const int64_t each = std::ssize(heads) / rows.shape()[0];
  for (int64_t sequence = 0; sequence < rows.shape()[0]; ++sequence) {
    const bool* is_needed = rows.data<bool>() + sequence * tokens;
    kernels::KeyRange needed = {0, tokens};
    while (needed.size() > 0 && !is_needed[needed.end - 1]) --needed.end;
    while (needed.size() > 0 && !is_needed[needed.begin]) ++needed.begin;
    for (kernels::AttentionHead& head : heads.subspan(sequence * each, each)) head.needed_queries = needed;
  }
}

}  // namespace sardonyx
