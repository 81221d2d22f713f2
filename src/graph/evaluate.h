#pragma once

#include <vector>

#include "graph/attributes.h"
#include "graph/op_def.h"

namespace sardonyx {

class StopSignal;

/// Runs a kernel once, on the calling thread. An input of kind `kNone` is left out. The results own their
/// memory.
std::vector<Value> evaluate(const OpDef& op, const Kernel& kernel, const std::vector<Value>& inputs,
                            size_t output_count, StopSignal* stop = nullptr);

}  // namespace sardonyx
