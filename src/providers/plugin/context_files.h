#pragma once

#include "providers/provider.h"
#include "sardonyx/options.h"

namespace sardonyx::plugin {

/// Throws if an EPContext node names a file outside the model's folder. A plugin opens what the node names,
/// and may run it as code.
void require_context_files_inside(const PlainModel& plain, const Options& options);

}  // namespace sardonyx::plugin
