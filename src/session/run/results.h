#pragma once

// How results get from a runner to where the caller wants them.

#include <vector>

#include "runtime/runner.h"
#include "sardonyx/session.h"
#include "session/load/interface.h"

namespace sardonyx {

/// Lets steps write straight to the destinations for which that is safe. The inputs must be set.
void offer_destinations(const Request& request, const Program& program, Runner& runner);

/// After the run: waits for the devices, brings each result to its space or destination, and releases the
/// runner.
std::vector<Value> take_results(const Request& request, const Interface& interface, Runner& runner,
                                RunContext& context);

}  // namespace sardonyx
