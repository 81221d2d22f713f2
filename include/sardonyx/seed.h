#pragma once

#include <cstdint>
#include <optional>

#include "sardonyx/export.h"

namespace sardonyx {

/// Seeds the random operators that have no seed of their own, in sessions created from now on: each such
/// session of a model gives the same series of results. Without a seed, which is the default, they differ.
SARDONYX_API void set_seed(std::optional<std::int64_t> seed);

}  // namespace sardonyx
