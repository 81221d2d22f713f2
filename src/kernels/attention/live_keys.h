#pragma once

// Reads attention's masks for the keys that cannot change a result.

#include "kernels/attention/attention.h"

namespace sardonyx::kernels {

/// A score this far below another of its row weighs less than the smallest float.
inline constexpr float kVanishingDistance = 104;

/// Applies the masks to one query's `scores` for these keys.
void mask_scores(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                 float* scores);

/// Sets `offsets` to what the masks make of scores of 0, and returns the largest. Unless a mask multiplies,
/// any other score ends up within its own magnitude of that.
float mask_offsets(const Attention& attention, const AttentionHead& head, int64_t query, KeyRange keys,
                   float* offsets);

/// NaN if an element is not finite.
float largest_magnitude(const float* elements, int64_t count);

/// The heads, with their `live` keys in scratch memory wherever that saves time. A key is left out only if
/// its weight is exactly 0, by a bound on the head's scores, and its value is finite.
std::span<const AttentionHead> with_live_keys(const Attention& attention, Workspace& workspace);

}  // namespace sardonyx::kernels
