#pragma once

// What the layers that carry a state from call to call share.

#include <span>

#include "graph/args.h"
#include "graph/attributes.h"
#include "graph/inference.h"
#include "kernels/recurrent/linear_attention.h"

namespace sardonyx {

/// The sequences of a batch, each with its share of `past`, which may be null, and of `present`. They are
/// equally long, unless `starts` lists each one's first token and then the total.
std::span<kernels::TokenRun> token_runs(int64_t sequences, int64_t tokens, const int32_t* starts,
                                        int64_t state_size, const float* past, float* present,
                                        Workspace& workspace);

/// Throws if one of these integer attributes, which only ONNX Runtime's GPU providers take, is positive.
void refuse_gpu_attributes(const Attributes& attributes, std::initializer_list<std::string_view> names);

/// Speculative decoding asks for what each sequence's first few tokens did to its state, to replay some.
struct UpdateCapture {
  int64_t capacity;

  explicit UpdateCapture(const Attributes& attributes);
  void check_counts(const Inference& node, int input, const Dim& sequences) const;
  int64_t count(const Args& args, int input, int64_t sequence, const kernels::TokenRun& run) const;
};

/// Which terms of linear attention are present.
struct UpdateRule {
  bool decays;
  bool has_rates;

  explicit UpdateRule(const Attributes& attributes);
  void check_inputs(const Inference& node, int decay, int rate) const;
};

/// The factors for dense decays, which are their logarithms. They lie in scratch memory.
kernels::TokenHeads keeps_of(kernels::TokenHeads decays, int64_t tokens, Workspace& workspace);

}  // namespace sardonyx
