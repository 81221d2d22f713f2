#pragma once

#include "session/plan/provider_plan.h"

namespace sardonyx {

/// Times the model on the CPU and on each other device, with made-up inputs, and has the plan take the
/// fastest of those whose results agree with the CPU's. The plan's notes get every candidate's outcome.
void choose_fastest(ProviderPlan& plan, const ModelFile& model);

}  // namespace sardonyx
