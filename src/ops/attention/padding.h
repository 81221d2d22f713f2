#pragma once

// The ways in which attention is told of padding.

#include "graph/args.h"
#include "kernels/attention/attention.h"

namespace sardonyx {

/// What to add to the scores, in scratch memory. The shape broadcasts to `batch x heads x queries x keys`.
struct PaddingTerms {
  const float* terms;
  Shape shape;
};

/// com.microsoft's mask holds a flag for each key, or the ends of the sequences, perhaps followed by their
/// starts.
PaddingTerms padding_terms(const Tensor& mask, int64_t batch, int64_t keys, float padding_score,
                           Workspace& workspace);

/// Limits the heads, which go sequence by sequence, to the queries in a set of rows (graph/rows/row_sets.h).
void limit_queries(std::span<kernels::AttentionHead> heads, const Tensor& rows);

}  // namespace sardonyx
