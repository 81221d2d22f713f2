#pragma once

#include <span>
#include <vector>

#include "c_api/custom_ops/overload.h"
#include "c_api/table.h"
#include "graph/attributes.h"

namespace sardonyx::custom_ops {

/// What the operator's own function says of its outputs: nothing, if it has none or that fails. A shape holds
/// numbers, sizes of the inputs and unknowns. An input that is left out is null.
std::vector<Type> ask_for_outputs(const Overload& overload, std::span<const Type* const> inputs,
                                  const Attributes& attributes, size_t output_count);

/// With -1 and a name for each size that is no number.
OrtTensorTypeAndShapeInfo tensor_info_for(const Type& type);

void set_inference_slots(c_api::Table& table);

}  // namespace sardonyx::custom_ops
