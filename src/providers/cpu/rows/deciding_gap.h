#pragma once

#include "providers/cpu/rows/attention_form.h"

namespace sardonyx::rows {

/// By how much the masks must lower a key's score for its weight to be exactly 0, whatever the tokens are.
/// Where the masks may be as mild as -10000, it bounds the scores by the norm and the weights before them.
float deciding_gap(const Node& attention, const AttentionForm& form);

}  // namespace sardonyx::rows
