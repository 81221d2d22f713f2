#pragma once

#include <cstdint>

namespace sardonyx::score_masks {

/// The `mask_kinds` of sardonyx.FusedAttention, which `kernels::ScoreMask` explains.
enum Kind : int64_t { kAdd, kKeepWhereTrue, kKeepWhereFalse, kMultiply, kAtLeast, kAtMost };

}  // namespace sardonyx::score_masks
