#pragma once

#include <vector>

#include "graph/attributes.h"
#include "graph/op_def.h"

namespace sardonyx {

struct OutOfWork {};

/// Runs a kernel once, on the calling thread. An input of kind `kNone` is left out. The results own their
/// memory.
///
/// The work is taken off `allowance`, and `OutOfWork` is thrown if that does not cover it. It is roughly in
/// processor cycles, but counted and not timed, so that it is the same on every machine.
std::vector<Value> evaluate(const OpDef& op, const Kernel& kernel, const std::vector<Value>& inputs,
                            size_t output_count, double* allowance = nullptr);

/// As Cast converts it.
Tensor converted(const Tensor& tensor, ElementType to);

}  // namespace sardonyx
