#pragma once

// Inputs and outputs of every kind: tensors as arrays, sequences as lists, maps as dicts, nothing as None.

#include <vector>

#include "bindings.h"
#include "sardonyx/session.h"

namespace sardonyx::python {

/// The result may point into Python objects, which are added to `owners`.
Value value_from_python(nb::handle object, const ValueInfo& input, std::vector<nb::object>& owners);

/// Arrays in the result take over the memory of the value's tensors.
nb::object value_to_python(Value value);

}  // namespace sardonyx::python
