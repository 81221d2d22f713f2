#pragma once

#include <vector>

#include "bindings.h"
#include "sardonyx/session.h"

namespace sardonyx::python {

/// Calls `done(outputs, error)` on another thread; the error is text, and empty on success. `held` are the
/// objects that the run points into. The interpreter waits for it before it exits.
void start_async_run(const Session& session, Request request, RunOptions options, nb::object done,
                     std::vector<nb::object> held);

}  // namespace sardonyx::python
