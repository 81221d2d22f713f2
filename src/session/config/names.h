#pragma once

// The config keys and the names of rewrites that Sardonyx or ONNX Runtime know.

#include "base/log.h"
#include "optimize/optimizer.h"
#include "sardonyx/options.h"

namespace sardonyx {

/// Takes ONNX Runtime's names for rewrites as well as ours.
Optimizer::Settings optimizer_settings(const Options& options);

/// Unknown keys and rewrites are accepted, as ONNX Runtime accepts them, but logged with the nearest known
/// one.
void warn_of_unknown_names(const Options& options, const Log& log);

}  // namespace sardonyx
