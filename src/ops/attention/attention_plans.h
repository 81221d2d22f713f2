#pragma once

// What the attention operators work out from shapes, for a provider that brings a kernel of its own.

#include <vector>

#include "graph/attributes.h"
#include "ops/attention/heads.h"

namespace sardonyx {

/// What FusedAttention binds. The attention lacks its data and its heads.
struct FusedAttentionPlan {
  kernels::Attention attention;
  std::vector<kernels::AttentionHead> heads;
};

/// The standard Attention operator's call, without its mask and its scores. `key` and `value` include the
/// past. Of the inputs' elements, it reads only those of nonpad_kv_seqlen.
AttentionCall standard_attention_call(const Attributes& attributes, const Args& args, const Heads& query,
                                      const Heads& key, const Heads& value);

}  // namespace sardonyx
