#pragma once

#include "sardonyx/options.h"
#include "session/load/model_file.h"

namespace sardonyx {

/// The options, with what `sardonyx exec --set` and `--provider` ask for this model.
///
/// They arrive in SARDONYX_OVERRIDES, a line each, with tabs between the fields. Later lines win.
///
///     LABEL set KEY VALUE
///     LABEL provider NAME [KEY VALUE]...
///
/// An empty label stands for every model.
Options with_overrides(Options options, const ModelSource& source);

}  // namespace sardonyx
